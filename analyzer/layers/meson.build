analyzer_sources += files('figures.cpp', 'trace.cpp')
