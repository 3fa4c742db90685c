# The tests of the record are apart because they need a process that has never called cuInit.
foreach name, sources : {
  'sim_driver': ['memory_test.cpp', 'work_test.cpp'],
  'sim_record': ['record_test.cpp'],
}
  test(
    name,
    executable(
      name + '_test', sources,
      include_directories: root,
      dependencies: [catch2, cuda13, threads, dependency('nlohmann_json', include_type: 'system')],
      link_with: sim_driver,
      override_options: ['optimization=0', 'unity=off'],
    ),
    suite: ['unit', 'threads'],
    timeout: 120,
  )
endforeach
