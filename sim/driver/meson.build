driver_sources = files(
  'array.cpp', 'attributes.cpp', 'backing.cpp', 'block.cpp', 'call.cpp', 'capture.cpp',
  'context.cpp', 'copy.cpp', 'copy_forms.cpp', 'device.cpp', 'event.cpp', 'function.cpp',
  'graph.cpp', 'graph_forms.cpp', 'graph_instance.cpp', 'graph_node.cpp', 'imports.cpp',
  'init.cpp', 'launch.cpp', 'memory.cpp', 'module.cpp', 'object.cpp', 'plan.cpp', 'pointer.cpp',
  'pool.cpp', 'private_calls.cpp', 'ptx.cpp', 'record.cpp', 'resolver.cpp',
  'results.cpp', 'shareable.cpp', 'storage.cpp', 'stream.cpp', 'tensor_map.cpp', 'texture.cpp',
  'uploads.cpp', 'virtual_memory.cpp',
)
driver_sources += files('number.cpp', 'read_back.cpp', 'read_back_rules.cpp', 'source_lines.cpp')
driver_sources += files('command.cpp', 'parameters.cpp', 'past_oom.cpp')
driver_symbols = meson.current_source_dir() / 'exports.map'
