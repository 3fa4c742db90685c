cell_sources = files(
  'cut.cpp',
  'figures.cpp',
  'live_blocks.cpp',
  'request.cpp',
)
