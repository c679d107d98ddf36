"""What a run says before its first step: its data, model and schedule."""

import logging

from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts
from fsdet.engine.trainer import Trainer

log = logging.getLogger(__name__)


def log_summary(trainer: Trainer, dataset: Dataset, tiles: int, result: ModelFile) -> None:
    model, solver = trainer.model, trainer.solver
    counts = ", ".join(f"{name} {count:,}" for name, count in class_counts(dataset).items())
    log.info(
        "Data: %s: %d images in %d tiles; %s", dataset.source, len(dataset.records), tiles, counts
    )
    dataset.log_problems()
    log.info(
        "Model: %.2fM parameters, %s boxes, from %s; %s in %s",
        model.parameter_count / 1e6,
        result.config.MODEL.BOXES,
        result.history[0] if len(result.history) == 2 else result.config.MODEL.WEIGHTS,
        model.device,
        "mixed precision" if trainer.mixed_precision else "fp32",
    )
    gates = model.attention.parameters() if model.attention else ()
    if "backbone" in model.frozen and any(not kernel.any() for kernel in gates):
        log.warning("RGAM is untrained and frozen with the backbone, so it does nothing.")
    log.info(
        "Schedule: %d steps of %d images at rate %g; drops at %s",
        solver.MAX_ITER,
        solver.IMS_PER_BATCH,
        solver.BASE_LR,
        ", ".join(map(str, solver.STEPS)) or "none",
    )
