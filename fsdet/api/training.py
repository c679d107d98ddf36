"""An R-CNN's base training and fine-tuning, from a config and a dataset to `model.pth`."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_high

import numpy as np
from fvcore.common.config import CfgNode

from fsdet.api.configuring import prediction_config
from fsdet.api.run_rcnn import Start, run_training
from fsdet.api.running import check_keeps
from fsdet.checkpoint import surgery
from fsdet.checkpoint.building import check_parts
from fsdet.checkpoint.grafting import answered_by, graft, is_dense, split_heads
from fsdet.checkpoint.model_file import ModelFile, new_classes
from fsdet.checkpoint.pretrained import starting_model
from fsdet.data.georeference import read_georeference
from fsdet.data.names import class_key, index_by_key
from fsdet.data.records import Dataset
from fsdet.data.selection import is_trainable, without_classes
from fsdet.data.zooms import Zoom
from fsdet.engine.features import FeatureStore
from fsdet.errors import UserError
from fsdet.evaluation.splits import check_split
from fsdet.modeling.hald.half import rate_multipliers

log = logging.getLogger(__name__)

_MARGIN = 1.25  # of the tiles' overlap over the longest box, since a longer object may come


def train(
    cfg: CfgNode,
    dataset: Dataset,
    out: Path,
    *,
    novel: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
) -> ModelFile:
    """Train from `MODEL.WEIGHTS` on all of `dataset` but the `novel` classes."""
    if cfg.MODEL.ADD_HEAD:
        raise UserError("MODEL.ADD_HEAD, and so the recipe `best`, is for `fsdet adapt`.")
    check_keeps(cfg.MODEL.WEIGHTS, out)
    dataset = without_classes(dataset, novel)
    start = starting_model(cfg)
    if start is not None:
        check_split(start.name, start.classes, (*start.novel, *start.held_out), dataset)
    if start is not None and start.classes:
        surgery.check_one_head(start)
        if new := new_classes(start, dataset.classes):
            raise UserError(
                f"{start.name} lacks these classes of {dataset.source}: {', '.join(new)}. Add them "
                "with ckpt_surgery.py or `fsdet adapt`, or match names with --rename OLD=NEW."
            )
        known = index_by_key(start.classes)
        if learnt := [name for name in novel if class_key(name) in known]:
            raise UserError(f"{start.name} already knows {', '.join(learnt)}: they are not novel.")
        held_out = new_classes(start, start.held_out + dataset.held_out)
        start = replace(start, held_out=held_out)
    return run_training(cfg.clone(), dataset, Start(start, _zoom_of(start)), out, resume, overwrite)


def fine_tune(
    cfg: CfgNode,
    base: ModelFile | None,
    shots: Dataset,
    out: Path,
    *,
    scale: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    features: FeatureStore | None = None,
) -> ModelFile:
    """The papers' way: give the R-CNN the classes that it lacks, and train on every label.

    Without `base`, an R-CNN of those classes alone is made from a pretrained trunk.
    """
    if base is None:
        check_keeps(cfg.MODEL.WEIGHTS, out)
        start = Start(None, Zoom() if scale is None else _at_scale(scale, shots), shots.classes)
    else:
        start = _own_head(cfg, base, shots, scale)
    cfg = cfg.clone()
    cfg.MODEL.ADDED_HEADS, cfg.MODEL.DENSE.HEADS = [], []
    return run_training(cfg, shots, start, out, resume, overwrite, features)


def _own_head(cfg: CfgNode, base: ModelFile, shots: Dataset, scale: float | None) -> Start:
    """Train the model's own head, as the papers do. An added one stays if a class needs it."""
    own, *added = split_heads(base)
    labelled = index_by_key(shots.classes)
    if untaught := [name for name in own.classes if class_key(name) not in labelled]:
        log.warning("No shots of %s: expect the model to get worse at them.", ", ".join(untaught))
    if shots.coverage == "partial":
        log.warning("This method takes unlabelled objects for background; `best` does not.")
    kept = []
    for head, names in zip(added, answered_by(added), strict=True):
        if not (lacking := [name for name in names if class_key(name) not in labelled]):
            continue
        if taught := [name for name in head.classes if class_key(name) in labelled]:
            raise UserError(
                f"{base.name} has one head for {taught[0]} and {lacking[0]}, and this method can "
                f"only replace it whole. Add shots of {lacking[0]}, or use `best`."
            )
        if not is_dense(head):
            _check_can_keep(cfg, head, f"{base.name} has a head for {lacking[0]}")
        kept.append(head)
    zoom = _zoom_of(own) if scale is None else _at_scale(scale, shots)
    extended = surgery.randinit(own, shots.classes, cfg.SEED)
    return Start(extended, zoom, (), kept, lambda trained: graft([trained, *kept], trained))


def _check_can_keep(cfg: CfgNode, head: ModelFile, reason: str) -> None:
    check_parts(prediction_config(head))  # without its module, it would lose that module's keys
    if rate_multipliers(cfg)["backbone"]:
        raise UserError(f"{reason}, so the backbone must stay. Set SOLVER.MULTIPLIER.BACKBONE 0.")


def _at_scale(scale: float, shots: Dataset) -> Zoom:
    """`scale` is for a typical image. With map coordinates, the others follow from it."""
    sides = {
        Path(record["file_name"]): np.diff(np.reshape(boxes, (-1, 2, 2)), axis=1).max()
        for record in shots.records
        if (boxes := [item["bbox"] for item in record["annotations"] if is_trainable(item)])
    }
    metres = {path: place.metres for path in sides if (place := read_georeference(path))}
    typical = median_high(metres.values()) if len(metres) == len(sides) else 0.0
    longest = max(side * (metres[path] / typical if typical else 1) for path, side in sides.items())
    return Zoom(scale, typical / scale, math.ceil(_MARGIN * scale * longest))


def _zoom_of(model: ModelFile | None) -> Zoom:
    """A head learns all of its classes at one zoom."""
    return next(iter(model.zooms.values()), Zoom()) if model and model.classes else Zoom()
