# The paper draws these figures, and prints none to quote.
title: HALD-FSOD, Figure 6
benchmarks: [dior, nwpu]
splits: [1]
shots: [5, 10]
rows:
  HALD-FSOD: hald
vary:
  MODEL.LADCW.MOMENTUM: [1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0]
