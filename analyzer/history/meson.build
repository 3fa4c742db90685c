view_sources += files('history.cpp', 'segment_map.cpp', 'slots.cpp', 'spans.cpp', 'track.cpp')
