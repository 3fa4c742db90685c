nvml_sources = files('errors.cpp', 'nvml.cpp')
nvml_symbols = meson.current_source_dir() / 'exports.map'
