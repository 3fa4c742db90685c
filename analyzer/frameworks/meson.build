analyzer_sources += files(
  'cupy.cpp',
  'framework.cpp',
  'ggml.cpp',
  'jax.cpp',
  'kokkos.cpp',
  'pytorch.cpp',
  'rmm.cpp',
  'tensorflow.cpp',
  'unseen.cpp',
)
