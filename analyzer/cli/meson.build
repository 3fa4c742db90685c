command_sources = files(
  'info.cpp',
  'main.cpp',
  'preload_path.cpp',
  'report.cpp',
  'run.cpp',
)
