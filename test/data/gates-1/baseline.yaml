schema: gpumem.baseline/1
simulated: h100
warmup: 0
processes:
  - rank: null
    program: solver
    devices:
      - device: GPU:0
        name: NVIDIA H100 80GB HBM3
        peak: 2147483648
        in_use_peak: null
        leaked: 7
        at_peak:
          - bytes: 1073741824
            site: make_fields at solver.cpp < main at solver.cpp
          - bytes: 805306368
            site: make_fields at solver.cpp < main at solver.cpp
          - bytes: 268435456
            site: make_workspace at solver.cpp < solve at solver.cpp < main at solver.cpp
        leaks:
          - bytes: 7
            site: keep_history at solver.cpp < main at solver.cpp
