analyzer_sources += files(
  'document.cpp',
  'encoding.cpp',
  'json.cpp',
  'json_reader.cpp',
  'sealed.cpp',
  'tree_builder.cpp',
  'typed_value.cpp',
  'value_writer.cpp',
  'yaml_reader.cpp',
  'yaml_writer.cpp',
)
