# Oriented R-CNN at FGO²D's settings. The paper gives no warm-up, clipping or flips: they are
# MMRotate's. Nor does it give an input size: its 134.5 GFLOPs imply 800 px.
_BASE_: oriented_rcnn
INPUT:
  TILE:
    SIZE: 800
SOLVER:
  OPTIMIZER: Adam
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.0001
  IMS_PER_BATCH: 16
  IMS_PER_FORWARD: 4
  EPOCHS: 12
  STEPS: [6, 10]
  SCALE:
    PASSES: 0
