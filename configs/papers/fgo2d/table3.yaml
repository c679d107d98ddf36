title: FGO²D, Table 3
benchmarks: [fair1m, mar20]
measures: [all, gflops, parameters, step_ms]
rows:
  Baseline: ""
  RGAM: MODEL.RGAM.ENABLED True
  CBC: MODEL.CBC.ENABLED True
  ECL: MODEL.ECL.ENABLED True
  FGO²D: fgo2d_modules
published:  # without the times, which are those of the authors' GPU
  fair1m:
    1:
      Baseline: [38.85, 134.52, 41.14]
      RGAM: [39.87, 134.57, 41.14]
      CBC: [44.08, 134.74, 41.46]
      ECL: [41.83, 134.66, 41.34]
      FGO²D: [46.44, 134.93, 41.63]
  mar20:
    1:
      Baseline: [81.92, 134.52, 41.14]
      RGAM: [82.34, 134.57, 41.14]
      CBC: [84.37, 134.74, 41.46]
      ECL: [83.02, 134.66, 41.34]
      FGO²D: [85.05, 134.93, 41.63]
