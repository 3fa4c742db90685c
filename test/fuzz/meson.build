foreach name : ['capture', 'document', 'shared', 'snapshot']
  executable(
    name + '_fuzzer', name + '_fuzzer.cpp',
    dependencies: [views, analyzer],
    link_args: '-fsanitize=fuzzer',
  )
endforeach
