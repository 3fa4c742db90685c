# The .cu programs are built by the tests, with the runtime that the GPU at hand calls for.
program_options = {
  'include_directories': [root, include],
  'dependencies': [cuda13, cuda_tools, threads, dl],
  'override_options': ['debug=true', 'unity=off'],
}

foreach name : ['api_user', 'forks', 'hazards', 'launch_rules', 'limit_rules', 'load', 'memory_rules', 'placement', 'planted',
                'random_calls', 'script', 'sharing_rules', 'sites', 'solver', 'steps', 'threads']
  executable(name, name + '.cpp', link_with: sim_driver, kwargs: program_options)
endforeach
foreach name, frame : {'first': '256', 'other': '4096'}
  shared_module(name + '_plugin', 'late_plugin.c', c_args: ['-DNAME=' + name + '_cache', '-DFRAME=' + frame],
                link_with: sim_driver, kwargs: program_options)
endforeach
foreach name : ['plugin', 'early_and_late']
  shared_module(name, name + '.cpp', link_with: sim_driver, kwargs: program_options)
endforeach
foreach name : ['host', 'routes']
  executable(name, name + '.c', kwargs: program_options)
endforeach
foreach name : ['dlsym_tool', 'interposer', 'nccl_version', 'own_loader']
  shared_module(name, name + '.c', kwargs: program_options)
endforeach

foreach variant : ['bare', 'refusing', 'future']
  shared_module(
    variant + '_driver', 'bare_driver.c',
    c_args: ['-D' + variant.to_upper(), '-Wno-unused-parameter'],
    link_args: ['-Wl,-soname,libcuda.so.1', '-Wl,-Bsymbolic'],
  )
endforeach
