subdir('programs')
subdir('bench')
subdir('unit')
if get_option('fuzz')
  subdir('fuzz')
endif
