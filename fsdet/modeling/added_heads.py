"""Heads that `adapt` adds beside a model's own, so that what it knew stays as it was."""

from collections.abc import Mapping
from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_proposal_generator, build_roi_heads
from torch import nn

from fsdet.config.defaults import added_keys
from fsdet.config.loading import merge

_OF_A_HEAD = ("ANCHOR_GENERATOR", "PROPOSAL_GENERATOR", "RPN", "ROI_HEADS", "ROI_BOX_HEAD", "CBC")
_OF_TRAINING = ("AMECC", "LADCW", "INVERSE_FREQUENCY", "ECL")


class AddedHead(nn.Module):
    """A trained RPN and second stage, with classes of their own, on the model's backbone."""

    def __init__(self, cfg: CfgNode, levels: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.proposal_generator = build_proposal_generator(cfg, levels)
        self.roi_heads = build_roi_heads(cfg, levels)


def added_configs(cfg: CfgNode) -> list[CfgNode]:
    """For each added head, the config of a model that has only that head."""
    configs = []
    for changes in cfg.MODEL.ADDED_HEADS:
        configs.append(head := cfg.clone())
        merge(head.MODEL, changes, "MODEL.ADDED_HEADS", skip_unknown=True)
        head.MODEL.ADDED_HEADS, head.MODEL.ROI_HEADS.LOSSES = [], []
        for module in _OF_TRAINING:
            head.MODEL[module].ENABLED = False
    return configs


def head_changes(cfg: CfgNode, head: CfgNode) -> dict[str, Any]:
    """The entry of `cfg`'s `MODEL.ADDED_HEADS` that stands for the head of the model `head`."""
    nodes = (*_OF_A_HEAD, "ADD_HEAD", *added_keys(head).get("MODEL", ()))
    changes = _changes(cfg.MODEL, {node: head.MODEL[node] for node in nodes})
    classes = ("CLASS_NAMES", "CLASS_COUNTS", "NOVEL_CLASSES")
    changes.setdefault("ROI_HEADS", {}).update({k: head.MODEL.ROI_HEADS[k] for k in classes})
    return changes


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, value in new.items():
        # Keys for prediction are left out, so that a user's value reaches every head.
        if value != old[key] and not key.endswith("_TEST"):
            is_node = isinstance(value, Mapping)
            changes[key] = _changes(old[key], value) if is_node else value
    return changes


def class_lists(cfg: CfgNode) -> list[Mapping[str, Any]]:
    """The class names, counts and novel classes of the model's own head, then of each added."""
    return [cfg.MODEL.ROI_HEADS, *(head["ROI_HEADS"] for head in cfg.MODEL.ADDED_HEADS)]


def answered_classes(cfg: CfgNode) -> list[list[int]]:
    """For each head's classes, the place among the model's; -1 where a later head takes over."""
    heads = [head["CLASS_NAMES"] for head in class_lists(cfg)]
    answering = {name: number for number, names in enumerate(heads) for name in names}
    places = {name: place for place, name in enumerate(answering)}
    return [
        [places[name] if answering[name] == number else -1 for name in names]
        for number, names in enumerate(heads)
    ]
