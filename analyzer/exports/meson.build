view_sources += files(
  'folded.cpp',
  'perfetto.cpp',
  'placement_log.cpp',
  'pprof.cpp',
  'selection.cpp',
  'torch_snapshot.cpp',
)
