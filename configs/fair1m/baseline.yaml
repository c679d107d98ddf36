# FAIR1M 2.0, scored on its validation set. The paper's figures are on the withheld test set.
_BASE_: fgo2d_baseline
DATASETS:
  TRAIN: [fair1m_train]
  TEST: [fair1m_val]
OUTPUT_DIR: runs/fair1m/baseline
