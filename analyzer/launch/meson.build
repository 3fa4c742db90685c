analyzer_sources += files(
  'child.cpp',
  'environment.cpp',
  'installation.cpp',
  'output_folder.cpp',
  'program.cpp',
  'signal_witness.cpp',
)
