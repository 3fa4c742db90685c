project(
  'gpumem', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.3',
  default_options: [
    'cpp_std=c++20', 'c_std=gnu11', 'optimization=2', 'debug=false', 'warning_level=2',
    # Files compiled together take less than half the time.
    'unity=on', 'unity_size=20',
  ],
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
foreach header, place : {'cuda.h': [cuda13, 'cuda13'], 'nvml.h': [cuda_tools, 'tools']}
  if not cpp.has_header(header, dependencies: place[0])
    error(header, 'is missing: give -D' + place[1] + '=FOLDER, or let scripts/setup fetch it')
  endif
endforeach

# All are looked for first, so that one error names all that are missing.
libraries = {}
missing = []
foreach name, debian_package : {
  'CLI11': 'libcli11-dev',
  'fmt': 'libfmt-dev',
  'libdw': 'libdw-dev',
  'libevent': 'libevent-dev',
  'libutf8proc': 'libutf8proc-dev',
  'libzstd': 'libzstd-dev',
  'nlohmann_json': 'nlohmann-json3-dev',
  'RapidJSON': 'rapidjson-dev',
  'yaml-cpp': 'libyaml-cpp-dev',
  'zlib': 'zlib1g-dev',
}
  libraries += {name: dependency(name, include_type: 'system', required: false)}
  missing += libraries[name].found() ? [] : debian_package
endforeach
if missing.length() > 0
  error('libraries are missing. Install these, or your system\'s form of them: pkg-config', ' '.join(missing))
endif

# A wheel can put files under the prefix only as data. pyproject.toml makes that the prefix itself.
install_root = get_option('wheel') ? get_option('datadir') : ''
private_libdir = install_root / get_option('libexecdir') / 'gpumem'
python = import('python').find_installation()

subdir('shim')
subdir('sim')
subdir('analyzer')
subdir('python')

# Here, so that it is built as build/gpumem.
gpumem = executable(
  'gpumem', command_sources,
  dependencies: [views, analyzer, libraries['CLI11']],
  cpp_args: '-DGPUMEM_VERSION="@0@"'.format(meson.project_version()),
  override_options: lightly_optimised,
  # The hardware bundle brings its libraries along.
  build_rpath: '$ORIGIN/lib',
  install: true,
)

subdir('share')

if get_option('tests')
  subdir('test')
endif
