analyzer_sources += files(
  'document.cpp',
  'encoding.cpp',
  'io.cpp',
  'json.cpp',
  'progress.cpp',
  'sealed.cpp',
  'strings.cpp',
  'tree_builder.cpp',
  'typed_value.cpp',
  'yaml_reader.cpp',
  'yaml_writer.cpp',
)
