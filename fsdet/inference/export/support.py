"""Refuse, by name, each part of an R-CNN that the graph would not reproduce."""

from detectron2.modeling.anchor_generator import DefaultAnchorGenerator

from fsdet.inference.export.parts import refusal
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.modeling.output_layers import CosineSimOutputLayers, FastRCNNOutputLayers
from fsdet.modeling.roi_heads import FewShotROIHeads
from fsdet.modeling.rpn import SparseRPN

# Exact types: a trace of a subclass might keep one branch of its code, and say nothing.
_KNOWN = (
    FewShotRCNN,
    SparseRPN,
    DefaultAnchorGenerator,
    FewShotROIHeads,
    FastRCNNOutputLayers,
    CosineSimOutputLayers,
)


def check_exportable(model: FewShotRCNN, name: str) -> None:
    parts: list[object] = [model]
    for first, second in model.heads:
        parts += [first, first.anchor_generator, second, second.box_predictor]
    for part in parts:
        if type(part) not in _KNOWN:
            raise refusal(name, type(part).__name__, "is not one of fsdet's own modules")
    if model.attention is not None and model.attention.energy is not None:
        raise refusal(name, "RGAM's relevance pooling", "needs an SVD, which ONNX lacks")
