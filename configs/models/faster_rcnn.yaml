# Faster R-CNN with an FPN, as Detectron2 and FsDet build it. A model adds the trunk.
MODEL:
  BACKBONE:
    FREEZE_AT: 2
  FPN:
    IN_FEATURES: [res2, res3, res4, res5]
  ANCHOR_GENERATOR:
    SIZES: [[32], [64], [128], [256], [512]]
    ASPECT_RATIOS: [[0.5, 1.0, 2.0]]
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    PRE_NMS_TOPK_TEST: 1000
    POST_NMS_TOPK_TRAIN: 1000
    POST_NMS_TOPK_TEST: 1000
  ROI_HEADS:
    IN_FEATURES: [p2, p3, p4, p5]
    SCORE_THRESH_TEST: 0.05
    NMS_THRESH_TEST: 0.5
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    POOLER_RESOLUTION: 7
INPUT:
  # Overhead images keep their resolution, and large ones are tiled.
  MIN_SIZE_TRAIN: [0]
  MIN_SIZE_TEST: 0
  TILE:
    SIZE: 1024
  RANDOM_FLIP: any
# HALD-FSOD's base steps and rate, scaled to the job, with a warm-up and clipping for short runs.
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.01
  MAX_ITER: 36000
  STEPS: [24000, 32000]
  WARMUP_ITERS: 3000
  CLIP_GRADIENTS:
    ENABLED: true
    CLIP_VALUE: 10.0
  AMP:
    ENABLED: true
  SCALE:
    PASSES: 24.0
