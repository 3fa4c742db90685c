schema: gpumem.budget/1
max_peak: 2 KiB
max_leak: 0
devices:
  GPU:1:
    max_peak: 5KB
  pinned: 0
scopes:
  step/forward:
    max_peak: 1199
    device: GPU:0
libraries:
  libcublas*:
    max_peak: 64 MiB
    optional: true
ignore_leaks:
  - load
  - step/*
