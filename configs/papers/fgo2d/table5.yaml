title: FGO²D, Table 5
benchmarks: [fair1m, mar20]
measures: [all]
rows:
  FGO²D: fgo2d_modules
vary:
  MODEL.ECL.WEIGHT: [0.1, 0.25, 0.5, 1.0]
published:
  fair1m:
    1:
      FGO²D ECL.WEIGHT=0.1: [45.82]
      FGO²D ECL.WEIGHT=0.25: [46.44]
      FGO²D ECL.WEIGHT=0.5: [45.97]
      FGO²D ECL.WEIGHT=1.0: [44.89]
  mar20:
    1:
      FGO²D ECL.WEIGHT=0.1: [84.67]
      FGO²D ECL.WEIGHT=0.25: [85.05]
      FGO²D ECL.WEIGHT=0.5: [84.55]
      FGO²D ECL.WEIGHT=1.0: [83.25]
