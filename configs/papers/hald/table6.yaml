title: HALD-FSOD, Table 6
benchmarks: [dior, nwpu]
splits: [1]
shots: [5, 10]
rows:
  TFA w/cos: tfa_cos
  RPN 0, box head 0: hald SOLVER.MULTIPLIER.RPN 0 SOLVER.MULTIPLIER.BOX_HEAD 0
  RPN 1, box head 0: hald SOLVER.MULTIPLIER.RPN 1 SOLVER.MULTIPLIER.BOX_HEAD 0
  RPN 1, box head 0.1: hald SOLVER.MULTIPLIER.RPN 1 SOLVER.MULTIPLIER.BOX_HEAD 0.1
  RPN 1, box head 0.2: hald SOLVER.MULTIPLIER.RPN 1 SOLVER.MULTIPLIER.BOX_HEAD 0.2
  RPN 1, box head 0.3: hald SOLVER.MULTIPLIER.RPN 1 SOLVER.MULTIPLIER.BOX_HEAD 0.3
published:  # base, novel and all, for each count of shots
  dior:
    1:
      TFA w/cos: [70.51, 11.57, 55.78, 70.52, 15.37, 56.73]
      RPN 0, box head 0: [71.10, 20.30, 58.38, 71.10, 22.30, 58.90]
      RPN 1, box head 0: [70.70, 28.60, 60.19, 70.30, 35.20, 61.55]
      RPN 1, box head 0.1: [70.40, 29.70, 60.21, 70.30, 35.40, 61.56]
      RPN 1, box head 0.2: [70.00, 30.10, 60.06, 69.90, 36.10, 61.47]
      RPN 1, box head 0.3: [69.70, 30.10, 59.80, 69.60, 35.80, 61.19]
  nwpu:
    1:
      TFA w/cos: [89.60, 9.49, 64.65, 89.95, 9.26, 65.74]
      RPN 0, box head 0: [91.70, 29.80, 73.12, 91.50, 33.10, 73.99]
      RPN 1, box head 0: [89.60, 54.60, 79.07, 91.40, 60.80, 82.22]
      RPN 1, box head 0.1: [90.00, 62.20, 81.66, 91.50, 71.20, 85.41]
      RPN 1, box head 0.2: [91.10, 60.90, 82.05, 90.90, 72.00, 85.20]
      RPN 1, box head 0.3: [89.90, 61.60, 81.38, 90.90, 72.20, 85.31]
