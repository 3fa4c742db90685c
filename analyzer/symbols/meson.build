analyzer_sources += files(
  'elf_file.cpp',
  'stacks.cpp',
  'symbol_index.cpp',
  'symbol_store.cpp',
)
