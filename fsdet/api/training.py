"""Base training and fine-tuning, from a config and a dataset to `model.pth`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode

from fsdet.api.running import run_training
from fsdet.checkpoint import surgery
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.pretrained import starting_model
from fsdet.data.names import class_key, index_by_key
from fsdet.data.records import Dataset
from fsdet.data.selection import without_classes, without_unlabelled
from fsdet.engine import run_folder
from fsdet.engine.features import FeatureStore
from fsdet.errors import UserError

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
    if start is not None and start.classes:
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
    return run_training(cfg.clone(), dataset, start, out, resume, overwrite)


def adapt(
    cfg: CfgNode,
    base: ModelFile,
    shots: Dataset,
    out: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    features: FeatureStore | None = None,
) -> ModelFile:
    """Give `base` the classes of `shots` that it lacks, and fine-tune on every label there."""
    shots = without_unlabelled(shots)
    log.info("Known classes: %s", ", ".join(base.classes))
    log.info("New classes: %s", ", ".join(surgery.new_classes(base, shots.classes)) or "none")
    taught = index_by_key(shots.classes)
    if untaught := [name for name in base.classes if class_key(name) not in taught]:
        log.warning("No shots of %s: expect the model to get worse at them.", ", ".join(untaught))
    if Path(base.name).resolve() == (out / run_folder.MODEL).resolve():
        raise UserError(f"Writing to {out} would replace the base model. Choose another folder.")
    start = surgery.randinit(base, shots.classes, cfg.SEED)
    return run_training(cfg.clone(), shots, start, out, resume, overwrite, features)
