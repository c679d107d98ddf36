# Turns an oriented model back into Faster R-CNN. `--boxes upright` applies it.
MODEL:
  BOXES: upright
  RPN:
    BBOX_REG_WEIGHTS: [1.0, 1.0, 1.0, 1.0]
    NMS_THRESH: 0.7
  ROI_HEADS:
    NMS_THRESH_TEST: 0.5
  ROI_BOX_HEAD:
    BBOX_REG_WEIGHTS: [10.0, 10.0, 5.0, 5.0]
