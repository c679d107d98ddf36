# The default on a CPU.
_BASE_: medium.yaml
MODEL:
  TIMM:
    NAME: resnet18.tv_in1k
  FPN:
    OUT_CHANNELS: 128
  RPN:
    PRE_NMS_TOPK_TRAIN: 1000
    POST_NMS_TOPK_TRAIN: 500
    POST_NMS_TOPK_TEST: 500
  ROI_HEADS:
    BATCH_SIZE_PER_IMAGE: 128
  ROI_BOX_HEAD:
    FC_DIM: 512
    CLS_AGNOSTIC_BBOX_REG: true  # a new class then has a trained regressor from its first step
# In runs as short as a CPU allows, AdamW gets further than SGD.
SOLVER:
  OPTIMIZER: AdamW
  BASE_LR: 0.0003
  WEIGHT_DECAY: 0.05
