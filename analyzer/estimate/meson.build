light_sources += files(
  'answer.cpp',
  'answer_text.cpp',
  'bias_sums.cpp',
  'fewest.cpp',
  'fitting.cpp',
  'model.cpp',
  'model_file.cpp',
  'placeholder.cpp',
  'replay.cpp',
  'sample.cpp',
  'search.cpp',
)
