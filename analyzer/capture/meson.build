analyzer_sources += files(
  'capture.cpp',
  'digest_file.cpp',
  'leftovers.cpp',
  'pack.cpp',
  'process_log.cpp',
  'record_reader.cpp',
  'segment_file.cpp',
  'side_files.cpp',
  'summary.cpp',
)
