"""What MMRotate's and oriented-det's Oriented R-CNN share: a ResNet, and clockwise radians."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.checkpoint.building import PREDICTOR
from fsdet.checkpoint.foreign.base import prediction_settings
from fsdet.checkpoint.foreign.licences import is_dota
from fsdet.checkpoint.foreign.settings import Settings, nested_values
from fsdet.errors import UserError

STRIDES = [4, 8, 16, 32, 64]
TRUNK, RPN = "backbone.bottom_up.body.", "proposal_generator.rpn_head."
BOX_HEAD = "roi_heads.box_head."
# By the convolutions in the four stages' blocks. Each has the stride on its 3 x 3.
_RESNETS = {16: "resnet18", 32: "resnet34", 48: "resnet50", 99: "resnet101", 150: "resnet152"}


def pyramid_prefixes(lateral: str, output: str) -> dict[str, str]:
    """From patterns in which {} is a level's number, counted from 0."""
    kinds = {"lateral": lateral, "output": output}
    return {
        theirs.format(level): f"backbone.fpn_{kind}{level + 2}."
        for kind, theirs in kinds.items()
        for level in range(4)
    }


def converted_weights(
    weights: dict[str, Tensor], prefixes: Mapping[str, str], path: Path
) -> dict[str, Tensor]:
    """Under fsdet's names, turning counter-clockwise. A name that no prefix fits stays as it is."""
    result = {}
    for name, tensor in weights.items():
        old = next((old for old in prefixes if name.startswith(old)), "")
        if not name.endswith("num_batches_tracked"):
            result[prefixes.get(old, "") + name.removeprefix(old)] = tensor.float()
    for name in (f"{PREDICTOR}bbox_pred.weight", f"{PREDICTOR}bbox_pred.bias"):
        if name not in result or len(result[name]) % 5:
            raise UserError(f"{path} is not an Oriented R-CNN: it regresses no oriented boxes.")
        result[name] = result[name].clone()
        result[name][4::5] *= -1
    return result


def config_from_shapes(weights: dict[str, Tensor], path: Path) -> CfgNode:
    """The shipped Oriented R-CNN, with the trunk and widths that converted `weights` have."""
    convolutions = sum(bool(re.search(r"\.layer\d\.\d+\.conv\d\.weight$", n)) for n in weights)
    needed = [
        RPN + name for name in ("conv.weight", "objectness_logits.bias", "anchor_deltas.bias")
    ]
    needed.append(f"{BOX_HEAD}fc1.weight")
    if convolutions not in _RESNETS or not all(name in weights for name in needed):
        raise UserError(f"{path} is not an Oriented R-CNN on a ResNet with an FPN.")
    hidden, objectness, deltas, first = (weights[name] for name in needed)
    if len(deltas) != 6 * len(objectness):
        raise UserError(f"{path} is not an Oriented R-CNN: its RPN proposes upright boxes.")
    cfg = prediction_settings("oriented_rcnn")
    model, head = cfg.MODEL, cfg.MODEL.ROI_BOX_HEAD
    model.TIMM.NAME, model.TIMM.PIXEL_STATISTICS = f"{_RESNETS[convolutions]}.tv_in1k", False
    model.FPN.OUT_CHANNELS, head.FC_DIM = len(hidden), len(first)
    head.POOLER_RESOLUTION = math.isqrt(first.shape[-1] // len(hidden))
    head.CLS_AGNOSTIC_BBOX_REG = len(weights[f"{PREDICTOR}bbox_pred.bias"]) == 5
    return cfg


def coder_weights(
    settings: Settings, prefix: str, default_stds: Sequence[float], angle_unit: float = 0
) -> tuple[float, ...]:
    """From `target_stds`. `angle_unit` is the last delta's, in half turns; 0 is radians."""
    zeros = [0] * len(default_stds)
    settings.require(f"{prefix}.target_means", zeros, default=zeros)
    stds = settings.numbers(f"{prefix}.target_stds", default_stds, len(zeros))
    if min(stds) <= 0:
        raise UserError(f"{settings.origin}: {prefix}.target_stds must all be above 0.")
    stds[-1] *= angle_unit * math.pi or 1
    return tuple(1 / std for std in stds)


def were_tiles(data: Any, classes: Any) -> bool:
    """Whether training images were cut from scenes, by their classes or folders in `data`."""
    paths = (value for value in nested_values(data) if isinstance(value, str))
    return is_dota(classes) or any(re.search(r"split_|tile[ds]", path) for path in paths)
