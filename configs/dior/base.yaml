# HALD-FSOD's base training on DIOR, split 1. For another split, change the digit in DATASETS.
_BASE_: r101
DATASETS:
  TRAIN: [dior_trainval_base1]
  TEST: [dior_test_base1]
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: true
INPUT:
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 800
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 800
  TILE:
    SIZE: 0
  RANDOM_FLIP: none
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.01
  MAX_ITER: 36000
  STEPS: [24000, 32000]
  MOMENTUM: 0.9
  WEIGHT_DECAY: 0.0001
  WARMUP_ITERS: 1000  # the paper gives none; this is Detectron2's, on which it is built
  CLIP_GRADIENTS:
    ENABLED: false
  AMP:
    ENABLED: false
  SCALE:
    PASSES: 0
TEST:
  DETECTIONS_PER_IMAGE: 100
OUTPUT_DIR: runs/dior/base
