library_sources = files(
  'cublas.cpp', 'cudnn.cpp', 'cudnn_graph.cpp', 'cudnn_rnn.cpp', 'cupti.cpp', 'library.cpp',
  'nccl.cpp', 'nccl_collectives.cpp', 'nccl_links.cpp', 'nccl_reduction.cpp',
)
library_tables = files('cublas.txt', 'cudnn.txt', 'cupti.txt', 'nccl.txt')
library_symbols = meson.current_source_dir() / 'exports.map'
