analyzer_sources += files(
  'child.cpp',
  'environment.cpp',
  'family.cpp',
  'helper_process.cpp',
  'installation.cpp',
  'output_files.cpp',
  'output_folder.cpp',
  'program.cpp',
  'settings.cpp',
  'signal_witness.cpp',
  'step_watch.cpp',
  'stopper.cpp',
)
