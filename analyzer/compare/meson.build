analyzer_sources += files(
  'changes.cpp',
  'diff.cpp',
  'diff_text.cpp',
  'holder.cpp',
  'parting.cpp',
)
