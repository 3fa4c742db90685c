runtime_sources = files(
  'array.cpp', 'copy.cpp', 'device.cpp', 'graph.cpp', 'launch.cpp', 'memory.cpp',
  'properties.cpp', 'registration.cpp', 'runtime.cpp', 'texture.cpp',
)
