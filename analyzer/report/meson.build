analyzer_sources += files(
  'frames.cpp',
  'layer_names.cpp',
  'pool_set.cpp',
  'stack.cpp',
  'warmup.cpp',
)
