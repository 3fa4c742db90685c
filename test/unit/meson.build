# Debian 12 has Catch2 v2, which needs a main of ours; v3 brings its own.
catch2 = dependency('catch2-with-main', required: false, include_type: 'system')
if not catch2.found()
  catch2_v2 = dependency('catch2', include_type: 'system')
  catch2 = declare_dependency(
    dependencies: catch2_v2,
    link_whole: static_library('catch_main', 'catch_main.cpp', dependencies: catch2_v2,
                               include_directories: root,
                               override_options: ['optimization=0', 'debug=false']),
  )
endif

subdir('sim')

foreach name : ['capture', 'ledger', 'packing', 'scope', 'text', 'untracked', 'walker']
  test(
    name,
    executable(
      name + '_test', name + '_test.cpp',
      dependencies: [analyzer, catch2, cuda13],
      link_with: shim_core,
      # The walker has to meet frames that keep no frame pointer.
      override_options: [name == 'walker' ? 'optimization=2' : 'optimization=0'],
    ),
    suite: 'unit',
    timeout: 900,
  )
endforeach

test(
  'shared',
  executable(
    'shared_test', 'shared_test.cpp',
    include_directories: [root, include],
    dependencies: [catch2, threads],
    override_options: ['optimization=0'],
  ),
  suite: ['unit', 'threads'],
  timeout: 120,
)
