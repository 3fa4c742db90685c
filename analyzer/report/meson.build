analyzer_sources += files(
  'failure_text.cpp',
  'frames.cpp',
  'holder_text.cpp',
  'json.cpp',
  'markdown.cpp',
  'markup.cpp',
  'pool_text.cpp',
  'site_text.cpp',
  'table.cpp',
  'text.cpp',
  'untracked_text.cpp',
  'warmup.cpp',
)
