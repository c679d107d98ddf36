# The default on a GPU: torchvision's ResNet-50 from timm, with the paper's FPN and heads.
_BASE_: faster_rcnn.yaml
MODEL:
  WEIGHTS: pretrained
  BACKBONE:
    NAME: build_timm_fpn_backbone
  TIMM:
    NAME: resnet50.tv_in1k
  ROI_BOX_HEAD:
    POOLER_SAMPLING_RATIO: 2
