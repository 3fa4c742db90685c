# Those that include CLI11 come first, so that they are compiled as one.
command_sources = files(
  'command_table.cpp',
  'main.cpp',
  'option_groups.cpp',

  'calibrate.cpp',
  'check.cpp',
  'control.cpp',
  'diff.cpp',
  'doctor.cpp',
  'estimate.cpp',
  'fit.cpp',
  'hollow.cpp',
  'info.cpp',
  'metrics.cpp',
  'pack.cpp',
  'preload_path.cpp',
  'report.cpp',
  'run.cpp',
  'source_lines.cpp',
  'top.cpp',
  'trial.cpp',
  'unpack.cpp',

  'cell.cpp',
  'complete.cpp',
  'kernel.cpp',
  'manual.cpp',
) + cell_sources

scripts = {}
foreach shell : ['bash', 'fish', 'zsh']
  scripts += {shell: import('fs').read('../../share/completion/gpumem.' + shell)}
endforeach
command_sources += configure_file(
  input: 'completion.cpp.in',
  output: 'completion.cpp',
  configuration: scripts,
)
