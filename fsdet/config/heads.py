"""A model's heads as its config lists them: the R-CNN's own, added ones, and dense ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from fvcore.common.config import CfgNode

from fsdet.config.defaults import added_keys, has_rcnn, plain_config
from fsdet.config.loading import merge

DENSE_TILE = 1024  # pixels, unless an R-CNN beside the dense heads has tiles of its own
_OF_A_HEAD = ("ANCHOR_GENERATOR", "PROPOSAL_GENERATOR", "RPN", "ROI_HEADS", "ROI_BOX_HEAD", "CBC")
_OF_TRAINING = ("AMECC", "LADCW", "INVERSE_FREQUENCY", "ECL")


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
    """The class names, counts and novel classes of each head, oldest first."""
    return [*_rcnn_class_lists(cfg), *cfg.MODEL.DENSE.HEADS]


def answered_classes(cfg: CfgNode) -> list[list[int]]:
    """For the classes of each R-CNN head, their places among the model's.

    -1 is where a later R-CNN head takes over. Dense heads change nothing in the R-CNN.
    """
    return _places(_rcnn_class_lists(cfg))


def answered_by_dense_heads(cfg: CfgNode) -> list[list[int]]:
    """As `answered_classes`, for each dense head."""
    return _places(class_lists(cfg))[len(_rcnn_class_lists(cfg)) :]


def is_encoder_rounded(cfg: CfgNode) -> bool:
    """Whether the encoder may compute in bfloat16. The first dense head settles that for all."""
    heads = cfg.MODEL.DENSE.HEADS
    return heads[0]["AMP"] if heads else cfg.SOLVER.AMP.ENABLED


def without_rcnn(cfg: CfgNode) -> CfgNode:
    """The config of `cfg`'s dense heads alone, which loads without Detectron2."""
    plain, fresh = plain_config(), plain_config()
    merge(plain, cfg.clone(), "The config", skip_unknown=True)
    if has_rcnn(cfg):
        for key in ("WEIGHTS", "FPN", "ADDED_HEADS"):
            plain.MODEL[key] = fresh.MODEL[key]
        plain.MODEL.ROI_HEADS.update(CLASS_NAMES=[], CLASS_COUNTS=[], NOVEL_CLASSES=[])
        # Dense heads go on seeing scenes as they did beside it.
        plain.INPUT.MIN_SIZE_TEST, plain.INPUT.TILE.SCALES = 0, (1.0,)
        plain.INPUT.TILE.SIZE = cfg.INPUT.TILE.SIZE or DENSE_TILE
    return plain


def _rcnn_class_lists(cfg: CfgNode) -> list[Mapping[str, Any]]:
    return [cfg.MODEL.ROI_HEADS, *(head["ROI_HEADS"] for head in cfg.MODEL.ADDED_HEADS)]


def _places(lists: Sequence[Mapping[str, Any]]) -> list[list[int]]:
    heads = [head["CLASS_NAMES"] for head in lists]
    answering = {name: number for number, names in enumerate(heads) for name in names}
    places = {name: place for place, name in enumerate(answering)}
    return [
        [places[name] if answering[name] == number else -1 for name in names]
        for number, names in enumerate(heads)
    ]
