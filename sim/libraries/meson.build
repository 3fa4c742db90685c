library_sources = files(
  'cublas.cpp', 'cudnn.cpp', 'cudnn_convolution.cpp', 'cudnn_graph.cpp', 'cudnn_rnn.cpp', 'cufft.cpp',
  'cupti.cpp', 'curand.cpp', 'cusolver.cpp', 'cusparse.cpp', 'cusparse_counts.cpp',
  'cusparse_descriptors.cpp', 'cusparse_product.cpp', 'library.cpp', 'nccl.cpp',
  'nccl_collectives.cpp', 'nccl_links.cpp', 'nccl_memory.cpp', 'nccl_plan.cpp',
  'nccl_reduction.cpp', 'nccl_world.cpp',
)
library_sources += files('guesses.cpp')
library_tables = files(
  'cublas.txt', 'cudnn.txt', 'cufft.txt', 'cupti.txt', 'cusolver.txt', 'cusparse.txt', 'nccl.txt',
)
library_symbols = meson.current_source_dir() / 'exports.map'
