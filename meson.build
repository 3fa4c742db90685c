project(
  'gpumem', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
root = include_directories('.')
include = include_directories('include')
threads = dependency('threads')
dl = dependency('dl')

# Declarations only: nothing that we ship links a library of NVIDIA's.
cuda13 = declare_dependency(compile_args: ['-isystem', get_option('cuda13') / 'include'])
cuda12 = disabler()
if get_option('cuda12') != ''
  cuda12 = declare_dependency(compile_args: ['-isystem', get_option('cuda12') / 'include'])
endif
cuda_tools = cuda13
if get_option('tools') != ''
  cuda_tools = declare_dependency(compile_args: ['-isystem', get_option('tools') / 'include'])
endif
cpp.has_header('cuda.h', dependencies: cuda13, required: true)

private_libdir = get_option('libdir') / 'gpumem'

subdir('shim')
subdir('sim')
subdir('analyzer')

# Here, so that it is built as build/gpumem.
gpumem = executable(
  'gpumem', command_sources,
  dependencies: [analyzer, dependency('CLI11', include_type: 'system')],
  cpp_args: '-DGPUMEM_VERSION="@0@"'.format(meson.project_version()),
  # The hardware bundle brings its libraries along.
  build_rpath: '$ORIGIN/lib',
  install: true,
)

if get_option('tests')
  subdir('test')
endif
