light_sources += files(
  'child.cpp',
  'device_sampler.cpp',
  'environment.cpp',
  'family.cpp',
  'helper_process.cpp',
  'installation.cpp',
  'lookout.cpp',
  'output_files.cpp',
  'output_folder.cpp',
  'profile_file.cpp',
  'program.cpp',
  'ray_watch.cpp',
  'read_backs.cpp',
  'sampler.cpp',
  'scratch.cpp',
  'settings.cpp',
  'signal_witness.cpp',
  'simulation.cpp',
  'step_watch.cpp',
  'stopper.cpp',
  'world.cpp',
  'world_ranks.cpp',
)

# Apart, so that nothing else of the analyzer sees NVIDIA's headers.
analyzer_dependencies += declare_dependency(
  link_with: static_library(
    'nvml_client', 'nvml_client.cpp',
    include_directories: root,
    dependencies: [analyzer_dependencies, cuda_tools],
  ),
)
