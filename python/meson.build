# Outside a wheel it belongs to no one Python, and is reached through PYTHONPATH.
install_subdir(
  'gpumem',
  install_dir: get_option('wheel') ? python.get_install_dir() : get_option('datadir') / 'gpumem/python',
  exclude_directories: ['__pycache__', '_notebook/__pycache__', 'pytest_plugin/__pycache__'],
)
