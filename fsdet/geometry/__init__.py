"""Boxes as tensors: conversions, overlap, NMS and RoI pooling."""
