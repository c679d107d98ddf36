"""Trunks under Detectron2's FPN: its own ResNets, and any timm model."""

from fsdet.modeling.backbones import timm_trunk

__all__ = ["timm_trunk"]
