# HALD-FSOD's fine-tuning on NWPU VHR-10.v2, split 1, with the published 10-shot lists.
# The method's file sets the schedule, with no warm-up, clipping or flips; here it is not scaled.
_BASE_: [base.yaml, hald]
MODEL:
  WEIGHTS: runs/nwpu/base/model_reset_surgery.pth
DATASETS:
  TRAIN: [nwpu_trainval_all1_10shot]
  TEST: [nwpu_test_all1]
SOLVER:
  SCALE:
    PASSES: 0
OUTPUT_DIR: runs/nwpu/hald
