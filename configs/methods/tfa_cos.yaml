# TFA with a cosine classifier.
_BASE_: tfa_fc.yaml
MODEL:
  ROI_HEADS:
    OUTPUT_LAYER: CosineSimOutputLayers
    COSINE_SCALE: 20.0
