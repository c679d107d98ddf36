# Turns any model into Oriented R-CNN. `--boxes oriented` applies it.
MODEL:
  BOXES: oriented
  RPN:
    BBOX_REG_WEIGHTS: [1.0, 1.0, 1.0, 1.0, 2.0, 2.0]
    NMS_THRESH: 0.8
  ROI_HEADS:
    NMS_THRESH_TEST: 0.1
  ROI_BOX_HEAD:
    BBOX_REG_WEIGHTS: [10.0, 10.0, 5.0, 5.0, 10.0]
    CLS_AGNOSTIC_BBOX_REG: true
    POOLER_SAMPLING_RATIO: 2
