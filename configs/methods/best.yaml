# The default of `adapt`: a dense head on frozen features. See docs/recipe.md.
MODEL:
  ADD_HEAD: true
SOLVER:
  MAX_ITER: 900
  IMS_PER_BATCH: 8
  BASE_LR: 0.003
  WEIGHT_DECAY: 0.1
  AMP:
    ENABLED: true
INPUT:
  TILE:
    OVERLAP: 128  # at least; it grows with the longest box
