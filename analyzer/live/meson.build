light_sources += files(
  'device.cpp',
  'live_process.cpp',
  'snapshot.cpp',
)
