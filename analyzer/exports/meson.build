view_sources += files('folded.cpp', 'perfetto.cpp', 'pprof.cpp', 'selection.cpp')
