"""The detector. Importing this package registers its parts with Detectron2."""

from fsdet.modeling import backbones, meta_arch, roi_heads, rpn

__all__ = ["backbones", "meta_arch", "roi_heads", "rpn"]
