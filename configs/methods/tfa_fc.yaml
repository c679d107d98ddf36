# TFA with a linear classifier: only the predictor learns. Every fine-tuning starts from this file.
MODEL:
  ADD_HEAD: false
  BACKBONE:
    FREEZE: false
  PROPOSAL_GENERATOR:
    FREEZE: false
  ROI_HEADS:
    FREEZE_FEAT: false
    OUTPUT_LAYER: FastRCNNOutputLayers
    LOSSES: []
  AMECC:
    ENABLED: false
  LADCW:
    ENABLED: false
INPUT:
  RANDOM_FLIP: none
  ROTATIONS: 1
# HALD-FSOD's fine-tuning schedule, scaled to the data and the model.
SOLVER:
  MULTIPLIER:
    BACKBONE: 0.0
    RPN: 0.0
    BOX_HEAD: 0.0
    PREDICTOR: 1.0
  OPTIMIZER: SGD
  MOMENTUM: 0.9
  WEIGHT_DECAY: 0.0001
  IMS_PER_BATCH: 4
  BASE_LR: 0.001
  MAX_ITER: 10000
  STEPS: [4000, 8000]
  WARMUP_ITERS: 0
  CLIP_GRADIENTS:
    ENABLED: false
  SCALE:
    PASSES: 64.0
    MIN_ITER: 800
    MAX_LR: 0.0125
