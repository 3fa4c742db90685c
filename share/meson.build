# What other tools read: CMake, man and the shells. No file has the prefix in it.
share = get_option('wheel') ? install_root / 'share' : get_option('datadir')

cmake_folder = share / 'cmake/gpumem'
cmake_values = {'version': meson.project_version()}
foreach name, folder : {'headers': headers, 'programs': get_option('bindir')}
  cmake_values += {
    name: import('fs').relative_to(get_option('prefix') / folder, get_option('prefix') / cmake_folder),
  }
endforeach
foreach name : ['gpumem-config.cmake', 'gpumem-config-version.cmake']
  configure_file(
    input: 'cmake' / name + '.in',
    output: name,
    configuration: cmake_values,
    format: 'cmake@',
    install_dir: cmake_folder,
  )
endforeach
install_data('cmake/gpumem-add-test.cmake', install_dir: cmake_folder)

install_data('completion/gpumem.bash', install_dir: share / 'bash-completion/completions', rename: 'gpumem')
install_data('completion/gpumem.fish', install_dir: share / 'fish/vendor_completions.d')
install_data('completion/gpumem.zsh', install_dir: share / 'zsh/site-functions', rename: '_gpumem')

# The command writes its own pages, so a cross build needs an exe_wrapper for them.
if meson.can_run_host_binaries()
  custom_target(
    output: 'man1',
    command: [gpumem, '--manual', '@OUTPUT@'],
    install: true,
    install_dir: get_option('wheel') ? share / 'man' : get_option('mandir'),
  )
else
  warning('the manual pages are left out: give the cross file an exe_wrapper to make them')
endif
