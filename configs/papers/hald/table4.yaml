title: HALD-FSOD, Table 4
benchmarks: [dior]
measures: [parameters]
rows:
  TFA w/cos: tfa_cos
  HALD-FSOD: hald
published:
  dior:
    1:
      FRW: [66.39]
      Meta-RCNN: [74.95]
      FSDetView: [79.36]
      P-CNN: [56.53]
      TFA w/cos: [60.19]
      G-FSDet: [74.08]
      HALD-FSOD: [60.19]
