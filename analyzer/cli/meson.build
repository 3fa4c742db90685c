command_sources = files(
  'check.cpp',
  'control.cpp',
  'diff.cpp',
  'doctor.cpp',
  'info.cpp',
  'main.cpp',
  'metrics.cpp',
  'preload_path.cpp',
  'report.cpp',
  'run.cpp',
  'top.cpp',
)
