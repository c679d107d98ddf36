# The paper draws these figures, and prints none to quote.
title: HALD-FSOD, Figure 5
benchmarks: [dior, nwpu]
splits: [1]
shots: [5, 10]
rows:
  HALD-FSOD: hald
vary:
  MODEL.AMECC.MARGIN: [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
