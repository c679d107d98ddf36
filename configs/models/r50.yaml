# Detectron2's ResNet-50 from MSRA's ImageNet weights: BGR, Caffe's means, stride on the 1 x 1.
_BASE_: faster_rcnn.yaml
MODEL:
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-50.pkl
  BACKBONE:
    NAME: build_resnet_fpn_backbone
  RESNETS:
    DEPTH: 50
    OUT_FEATURES: [res2, res3, res4, res5]
