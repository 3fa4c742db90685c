analyzer_dependencies = [dl, threads]
foreach name, library : libraries
  analyzer_dependencies += name == 'CLI11' ? [] : library
endforeach

analyzer_sources = []
light_sources = []
view_sources = []
subdir('base')
subdir('document')
subdir('frameworks')
subdir('report')
subdir('capture')
subdir('render')
subdir('snapshots')
subdir('symbols')
subdir('live')
subdir('compare')
subdir('loops')
subdir('replay')
subdir('launch')
subdir('monitor')
subdir('advice')
subdir('analysis')
subdir('history')
subdir('gates')
subdir('estimate')
subdir('doctor')
subdir('hollow')
subdir('cell')
subdir('page')
subdir('exports')
subdir('cli')

# In code that may become a shared library, GCC inlines no function that another could replace.
analyzer_library = static_library(
  'analyzer', analyzer_sources,
  pic: false,
  include_directories: [root, include],
  dependencies: analyzer_dependencies,
)

# Code that does nothing for each event compiles in two thirds of the time this way.
lightly_optimised = get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []
light_library = static_library(
  'light', light_sources,
  pic: false,
  include_directories: [root, include],
  dependencies: analyzer_dependencies,
  override_options: lightly_optimised,
  cpp_args: '-DGPUMEM_LIBRARIES_FROM_COMMAND="@0@"'.format(
    import('fs').relative_to(get_option('prefix') / private_libdir, get_option('prefix') / get_option('bindir')),
  ),
)

analyzer = declare_dependency(
  link_with: [analyzer_library, light_library],
  include_directories: [root, include],
  dependencies: analyzer_dependencies,
)

# The pages and the exports. Apart, so that the unit tests need not build them.
views = declare_dependency(
  link_with: static_library('views', view_sources, dependencies: analyzer, pic: false),
)
