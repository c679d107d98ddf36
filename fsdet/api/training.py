"""Base training and fine-tuning, from a config and a dataset to `model.pth`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode

from fsdet.api.configuring import prediction_config
from fsdet.api.running import Start, run_training
from fsdet.api.teaching import choose_zoom, classes_to_teach
from fsdet.checkpoint import surgery
from fsdet.checkpoint.building import check_parts
from fsdet.checkpoint.grafting import answered_by, graft, split_heads
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.pretrained import starting_model
from fsdet.data.names import class_key, index_by_key
from fsdet.data.records import Dataset
from fsdet.data.selection import without_classes, without_unlabelled
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.features import FeatureStore
from fsdet.errors import UserError
from fsdet.modeling.hald.half import rate_multipliers

log = logging.getLogger(__name__)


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
    dataset = without_classes(dataset, novel)
    start = starting_model(cfg)
    if cfg.MODEL.ADD_HEAD and start is not None and start.classes:
        raise UserError("MODEL.ADD_HEAD, and so the recipe `best`, is for `fsdet adapt`.")
    if start is not None and start.classes:
        surgery.check_one_head(start)
        if new := surgery.new_classes(start, dataset.classes):
            raise UserError(
                f"{start.name} lacks these classes of {dataset.source}: {', '.join(new)}. Add them "
                "with ckpt_surgery.py or `fsdet adapt`, or match names with --rename OLD=NEW."
            )
        known = index_by_key(start.classes)
        if learnt := [name for name in novel if class_key(name) in known]:
            raise UserError(f"{start.name} already knows {', '.join(learnt)}: they are not novel.")
        held_out = surgery.new_classes(start, start.held_out + dataset.held_out)
        start = replace(start, held_out=held_out)
    return run_training(cfg.clone(), dataset, Start(start, _zoom_of(start)), out, resume, overwrite)


def adapt(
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
    """Give `base` the classes of `shots` that it lacks, and fine-tune on every label there.

    Without `base`, a detector of those classes alone is made from a pretrained trunk.
    """
    shots = without_unlabelled(shots)
    if not shots.classes:
        raise UserError(f"{shots.source} has no objects to train on.")
    if base is None:
        start = Start(None, choose_zoom(cfg, shots, shots.classes, Zoom(), scale), shots.classes)
        return run_training(cfg.clone(), shots, start, out, resume, overwrite, features)
    log.info("Known classes: %s", ", ".join(base.classes))
    log.info("New classes: %s", ", ".join(surgery.new_classes(base, shots.classes)) or "none")
    if Path(base.name).resolve() == (out / run_folder.MODEL).resolve():
        raise UserError(f"Writing to {out} would replace the base model. Choose another folder.")
    start = (_new_head if cfg.MODEL.ADD_HEAD else _own_head)(cfg, base, shots, scale)
    cfg = cfg.clone()
    cfg.MODEL.ADDED_HEADS = []
    return run_training(cfg, shots, start, out, resume, overwrite, features)


def _new_head(cfg: CfgNode, base: ModelFile, shots: Dataset, scale: float | None) -> Start:
    """Train a copy of the model's own head, and keep all that it has."""
    taught, heads = classes_to_teach(base, shots), split_heads(base)
    _check_can_keep(cfg, heads, "MODEL.ADD_HEAD keeps the old heads")
    spelt = {class_key(name): name for name in base.classes}
    names = [spelt.get(class_key(name), name) for name in taught]
    if again := [name for name in names if name in base.classes]:
        log.info("Learning anew from these labels: %s", ", ".join(again))
    zoom = choose_zoom(cfg, shots, taught, _zoom_of(heads[0]), scale)
    copy = surgery.with_classes(heads[0], names, cfg.SEED)
    return Start(copy, zoom, (), heads[1:], lambda trained: graft([*heads, trained], trained))


def _own_head(cfg: CfgNode, base: ModelFile, shots: Dataset, scale: float | None) -> Start:
    """Train the model's own head, as the papers do. An added one stays if a class needs it."""
    own, *added = split_heads(base)
    labelled = index_by_key(shots.classes)
    if untaught := [name for name in own.classes if class_key(name) not in labelled]:
        log.warning("No shots of %s: expect the model to get worse at them.", ", ".join(untaught))
    if shots.coverage == "partial" and not cfg.SURVEY.SELF_LABEL:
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
        _check_can_keep(cfg, [head], f"{base.name} has a head for {lacking[0]}")
        kept.append(head)
    zoom = choose_zoom(cfg, shots, shots.classes, _zoom_of(own), scale)
    extended = surgery.randinit(own, shots.classes, cfg.SEED)
    return Start(extended, zoom, (), kept, lambda trained: graft([trained, *kept], trained))


def _check_can_keep(cfg: CfgNode, heads: Sequence[ModelFile], reason: str) -> None:
    for head in heads:  # without its module, a head would be saved without that module's keys
        check_parts(prediction_config(head))
    if rate_multipliers(cfg)["backbone"]:
        raise UserError(f"{reason}, so the backbone must stay. Set SOLVER.MULTIPLIER.BACKBONE 0.")


def _zoom_of(model: ModelFile | None) -> Zoom:
    """A head learns all of its classes at one zoom."""
    return next(iter(model.zooms.values()), Zoom()) if model and model.classes else Zoom()
