light_sources += files(
  'calibration.cpp',
  'machine.cpp',
  'probe_run.cpp',
  'routes.cpp',
)

probe_options = {'include_directories': [root, include], 'dependencies': [cuda13, dl]}
probe_core = static_library('probe_core', 'probe/driver_steps.cpp', 'probe/steps.cpp', kwargs: probe_options)
probe_options += {'link_with': probe_core, 'install': true, 'install_dir': private_libdir}

executable(
  'gpumem-probe', 'probe/card.cpp', 'probe/convolutions.cpp', 'probe/libraries.cpp', 'probe/loaded.cpp',
  'probe/runtime_steps.cpp', 'probe/survey.cpp',
  kwargs: probe_options,
)

# The simulator only lends it the name libcuda.so.1. With link_with it would also get a RUNPATH,
# and find the simulator where the machine's driver is meant.
executable(
  'gpumem-probe-linked', 'probe/linked.cpp',
  link_args: sim_driver.full_path(),
  link_depends: sim_driver,
  kwargs: probe_options,
)
