guard_sources = files('checkpoints.cpp', 'hooks.cpp', 'spares.cpp')
guard_symbols = meson.current_source_dir() / 'exports.map'
