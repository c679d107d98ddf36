# MAR20 on its official lists. Its images are near 800 px, so they are resized and not tiled.
_BASE_: fgo2d_baseline
DATASETS:
  TRAIN: [mar20_train]
  TEST: [mar20_test]
INPUT:
  MIN_SIZE_TRAIN: [800]
  MIN_SIZE_TEST: 800
  TILE:
    SIZE: 0
OUTPUT_DIR: runs/mar20/baseline
