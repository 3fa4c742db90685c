light_sources += files(
  'baseline.cpp',
  'baseline_file.cpp',
  'baseline_gate.cpp',
  'budget.cpp',
  'check.cpp',
  'figures.cpp',
  'gates.cpp',
  'ignored_leaks.cpp',
  'layer_figures.cpp',
  'limit_gates.cpp',
  'patterns.cpp',
  'verdict_text.cpp',
)
