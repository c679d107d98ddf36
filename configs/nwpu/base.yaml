# HALD-FSOD's base training on NWPU VHR-10.v2, split 1: DIOR's schedule at 400 px.
_BASE_: dior/base
DATASETS:
  TRAIN: [nwpu_trainval_base1]
  TEST: [nwpu_test_base1]
INPUT:
  MIN_SIZE_TRAIN: [400]
  MAX_SIZE_TRAIN: 400
  MIN_SIZE_TEST: 400
  MAX_SIZE_TEST: 400
OUTPUT_DIR: runs/nwpu/base
