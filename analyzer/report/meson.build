analyzer_sources += files(
  'failure_text.cpp',
  'holder_text.cpp',
  'json.cpp',
  'site_text.cpp',
  'table.cpp',
  'text.cpp',
  'untracked_text.cpp',
)
