analyzer_sources += files(
  'capture.cpp',
  'digest_file.cpp',
  'event_packer.cpp',
  'leftovers.cpp',
  'pack.cpp',
  'packed_events.cpp',
  'process_log.cpp',
  'record_reader.cpp',
  'segment_file.cpp',
  'side_files.cpp',
  'summary.cpp',
  'zstd_frame.cpp',
)
