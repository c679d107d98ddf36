title: HALD-FSOD, Table 5
benchmarks: [dior, nwpu]
splits: [1]
shots: [5, 10]
rows:
  TFA w/cos: tfa_cos
  HALF: hald MODEL.AMECC.ENABLED False MODEL.LADCW.ENABLED False
  HALF + AMECC: hald MODEL.LADCW.ENABLED False
  HALD-FSOD: hald
published:  # base, novel and all, for each count of shots
  dior:
    1:
      TFA w/cos: [70.51, 11.57, 55.78, 70.52, 15.37, 56.73]
      HALF: [70.90, 27.00, 59.88, 71.20, 28.50, 60.52]
      HALF + AMECC: [71.00, 27.80, 60.17, 70.10, 34.80, 61.28]
      HALD-FSOD: [70.40, 29.70, 60.21, 70.30, 35.40, 61.56]
  nwpu:
    1:
      TFA w/cos: [89.60, 9.49, 64.65, 89.95, 9.26, 65.74]
      HALF: [89.80, 56.20, 79.71, 91.00, 65.00, 83.21]
      HALF + AMECC: [89.9, 60.50, 81.08, 90.00, 68.50, 83.55]
      HALD-FSOD: [90.00, 62.20, 81.66, 91.50, 71.20, 85.41]
