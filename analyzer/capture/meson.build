analyzer_sources += files(
  'capture.cpp',
  'process_log.cpp',
  'side_files.cpp',
  'summary.cpp',
)
