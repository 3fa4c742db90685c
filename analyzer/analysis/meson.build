analyzer_sources += files(
  'analyze.cpp',
  'device_map.cpp',
  'trust.cpp',
  'untracked.cpp',
)
