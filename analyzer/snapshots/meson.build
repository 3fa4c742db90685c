analyzer_sources += files(
  'as_capture.cpp',
  'history.cpp',
  'log_writer.cpp',
  'pickle.cpp',
  'reader.cpp',
  'stack_table.cpp',
)
