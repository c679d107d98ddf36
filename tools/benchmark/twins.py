"""A model of ours in the peers' own files, so that they do the same arithmetic without fsdet."""

import re
from pathlib import Path

import torch
from detectron2.config import CfgNode, get_cfg
from torch import Tensor

from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError

Weights = dict[str, Tensor]

_TIMM_DEPTHS = {"resnet18": 18, "resnet34": 34, "resnet50": 50, "resnet101": 101}
_STOCK_PARTS = """MODEL.META_ARCHITECTURE GeneralizedRCNN  MODEL.PROPOSAL_GENERATOR.NAME RPN
    MODEL.ROI_HEADS.NAME StandardROIHeads  MODEL.BACKBONE.NAME build_resnet_fpn_backbone
    INPUT.RANDOM_FLIP horizontal  DATALOADER.NUM_WORKERS 2  SOLVER.WARMUP_ITERS 0"""
# From our names, in order.
_DETECTRON2_NAMES = {
    r"body\.(conv1|bn1)": r"stem.\1",
    **{rf"body\.layer{stage}": f"res{stage + 1}" for stage in range(1, 5)},
    r"\.bn(\d)": r".conv\1.norm",
    r"downsample\.0": "shortcut",
    r"downsample\.1": "shortcut.norm",
}
_TORCHVISION_NAMES = {
    r"bottom_up\.": "",
    **{f"fpn_lateral{level + 2}": f"fpn.inner_blocks.{level}.0" for level in range(4)},
    **{f"fpn_output{level + 2}": f"fpn.layer_blocks.{level}.0" for level in range(4)},
    r"proposal_generator\.rpn_head": "rpn.head",
    r"head\.conv": "head.conv.0.0",
    "objectness_logits": "cls_logits",
    "anchor_deltas": "bbox_pred",
    "fc1": "fc6",
    "fc2": "fc7",
}


def save_for_detectron2(file: ModelFile, folder: Path, rate: float = 0.0) -> CfgNode:
    """Write config.yaml, with a learning `rate`, and detectron2.pth."""
    _check_has_twin(file)
    cfg, model = get_cfg(), file.config.MODEL
    for key in ("MODEL", "INPUT", "TEST"):
        _copy_known(file.config[key], cfg[key])
    cfg.merge_from_list(_STOCK_PARTS.split())
    if model.BACKBONE.NAME == "build_timm_fpn_backbone":
        resnet, depth = cfg.MODEL.RESNETS, _TIMM_DEPTHS[model.TIMM.NAME.partition(".")[0]]
        resnet.DEPTH, resnet.RES2_OUT_CHANNELS = depth, 64 if depth < 50 else 256
        resnet.OUT_FEATURES, resnet.STRIDE_IN_1X1 = list(model.FPN.IN_FEATURES), False
    weights = _renamed(file.weights, _DETECTRON2_NAMES)
    if cfg.INPUT.FORMAT == "RGB":  # SAHI would hand such a model its channels reversed
        stem, cfg.INPUT.FORMAT = "backbone.bottom_up.stem.conv1.weight", "BGR"
        weights[stem] = weights[stem].flip(1)
        cfg.MODEL.update(PIXEL_MEAN=model.PIXEL_MEAN[::-1], PIXEL_STD=model.PIXEL_STD[::-1])
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    cfg.MODEL.WEIGHTS = str(folder / "detectron2.pth")
    cfg.SOLVER.update(BASE_LR=rate, IMS_PER_BATCH=file.config.SOLVER.IMS_PER_BATCH, STEPS=())
    (folder / "config.yaml").write_text(cfg.dump())
    torch.save({"model": weights}, cfg.MODEL.WEIGHTS)
    return cfg


def save_for_torchvision(file: ModelFile, folder: Path) -> None:
    """For `small`. torchvision has the background first, and a regressor for each class."""
    weights = _renamed(file.weights, _TORCHVISION_NAMES)
    for kind in ("weight", "bias"):
        scores, boxes = (f"roi_heads.box_predictor.{x}.{kind}" for x in ("cls_score", "bbox_pred"))
        weights[scores] = weights[scores].roll(1, dims=0)
        weights[boxes] = torch.cat([weights[boxes]] * len(weights[scores]))
    torch.save(weights, folder / "torchvision.pth")


def _check_has_twin(file: ModelFile) -> None:
    model, card = file.config.MODEL, file.card()
    imagery, zooms = card.imagery, set(card.zooms.values())
    is_timm = model.BACKBONE.NAME == "build_timm_fpn_backbone"
    lacks = {
        "oriented boxes": card.boxes == "oriented",
        "added heads": model.ADDED_HEADS,
        "a second pass": model.ROI_HEADS.PASSES > 1,
        "a cosine classifier": model.ROI_HEADS.OUTPUT_LAYER == "CosineSimOutputLayers",
        model.TIMM.NAME: is_timm and model.TIMM.NAME.partition(".")[0] not in _TIMM_DEPTHS,
        "RGAM or CBC": model.RGAM.ENABLED or model.CBC.ENABLED,
        "resizing": imagery.short_side or imagery.tile_scales != (1,) or zooms != {Zoom()},
        "whole images": not imagery.tile_size,
    }
    if used := [feature for feature, is_used in lacks.items() if is_used]:
        raise UserError(f"{file.name} uses {', '.join(used)}, and the peer does not.")


def _copy_known(source: CfgNode, target: CfgNode) -> None:
    for key, value in target.items():
        if isinstance(value, CfgNode):
            _copy_known(source[key], value)
        else:
            target[key] = source[key]


def _renamed(weights: Weights, rules: dict[str, str]) -> Weights:
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor.contiguous()
    return renamed
