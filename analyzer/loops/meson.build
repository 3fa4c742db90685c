analyzer_sources += files(
  'end_times.cpp',
  'loops.cpp',
  'period.cpp',
  'step_choice.cpp',
  'trend.cpp',
)
