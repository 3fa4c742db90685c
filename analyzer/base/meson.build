analyzer_sources += files(
  'io.cpp',
  'json.cpp',
  'strings.cpp',
)
