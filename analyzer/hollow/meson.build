light_sources += files(
  'folder.cpp',
  'model.cpp',
  'shards.cpp',
  'tokenizer.cpp',
)

light_sources += configure_file(
  input: 'script.cpp.in',
  output: 'script.cpp',
  configuration: {'SOURCE': import('fs').read('describe.py')},
)
