guard_sources = files('checkpoints.cpp', 'device_file.cpp', 'hooks.cpp', 'lookup.cpp', 'spares.cpp')
guard_symbols = meson.current_source_dir() / 'exports.map'
