"""Refuse, by name, each part of a model that the graph would not reproduce."""

from detectron2.modeling.anchor_generator import DefaultAnchorGenerator

from fsdet.errors import UserError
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
_MOST_PARAMETERS = 500_000_000  # an ONNX file holds 2 GB


def refusal(name: str, part: str, reason: str) -> UserError:
    return UserError(f"{name} cannot be exported: {part} {reason}. Predict from the .pth instead.")


def check_exportable(model: FewShotRCNN, name: str) -> None:
    parts: list[object] = [model]
    for first, second in model.heads:
        parts += [first, first.anchor_generator, second, second.box_predictor]
    for part in parts:
        if type(part) not in _KNOWN:
            raise refusal(name, type(part).__name__, "is not one of fsdet's own modules")
    if model.attention is not None and model.attention.energy is not None:
        raise refusal(name, "RGAM's relevance pooling", "needs an SVD, which ONNX lacks")
    if model.parameter_count > _MOST_PARAMETERS:
        raise refusal(name, "the size of its weights", "is more than an ONNX file's 2 GB")
