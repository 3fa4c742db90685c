analyzer_sources += files(
  'device_name.cpp',
  'live_process.cpp',
)
