title: FGO²D, Table 4
benchmarks: [fair1m, mar20]
measures: [all, gain]
rows:
  Baseline: ""
  RGAM: MODEL.RGAM.ENABLED True
  Average pooling: MODEL.RGAM.ENABLED True MODEL.RGAM.POOLING average
  CBC: MODEL.CBC.ENABLED True
  Reweighting: MODEL.INVERSE_FREQUENCY.ENABLED True
  ECL: MODEL.ECL.ENABLED True
  Plain contrast: MODEL.ECL.ENABLED True MODEL.ECL.FORM plain
published:
  fair1m:
    1:
      Baseline: [38.85, 0]
      RGAM: [39.87, 1.02]
      Average pooling: [39.01, 0.16]
      CBC: [44.08, 5.23]
      Reweighting: [41.31, 2.46]
      ECL: [41.83, 2.98]
      Plain contrast: [39.84, 0.99]
  mar20:
    1:
      Baseline: [81.92, 0]
      RGAM: [82.34, 0.42]
      Average pooling: [82.11, 0.19]
      CBC: [84.37, 2.45]
      Reweighting: [82.72, 0.80]
      ECL: [83.02, 1.20]
      Plain contrast: [82.33, 0.41]
