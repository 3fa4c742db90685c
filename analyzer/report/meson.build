analyzer_sources += files(
  'json.cpp',
  'table.cpp',
  'text.cpp',
  'untracked_text.cpp',
)
