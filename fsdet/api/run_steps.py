"""A run's steps, with their checkpoints, for the first worker and for the others."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fsdet import workers
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.tensor_files import load_weights, read_tensor_file
from fsdet.engine import hooks, run_folder
from fsdet.engine.metrics import MetricsLog
from fsdet.engine.trainer import Trainer
from fsdet.report.plots import plot_class_weights

log = logging.getLogger(__name__)


def lead(trainer: Trainer, result: ModelFile, out: Path) -> ModelFile:
    """Train from the checkpoint in `out`, if any. Returns `result` with the trained weights."""
    model, solver, heads = trainer.model, trainer.solver, result.config.MODEL.ROI_HEADS
    checkpoint, metrics = out / run_folder.CHECKPOINT, MetricsLog(out)
    saved = workers.from_first(read_tensor_file(checkpoint) if checkpoint.is_file() else {})
    done, metrics.rows = _restore(trainer, saved, checkpoint), saved.get("metrics", [])

    def snapshot(step: int) -> ModelFile:
        weights = model.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise trainer.divergence(step - 1, "the weights are not finite")
        # Sent to other workers as they are, they would each take memory on this one's GPU.
        return replace(result, weights={name: tensor.cpu() for name, tensor in weights.items()})

    def save_checkpoint(step: int) -> None:
        state = {"step": step, "optimizer": trainer.optimizer.state_dict(), "metrics": metrics.rows}
        snapshot(step).save(checkpoint, **state)

    trainer.register_hooks(
        [
            hooks.Progress(),
            hooks.ClassWeights(heads.CLASS_NAMES),
            hooks.Metrics(metrics),
            hooks.Checkpoints(save_checkpoint, solver.CHECKPOINT_PERIOD, solver.CHECKPOINT_SECONDS),
        ]
    )
    trainer.train(done, solver.MAX_ITER)
    if result.config.MODEL.LADCW.ENABLED:
        plot_class_weights(metrics.rows, heads.NOVEL_CLASSES, out / run_folder.CLASS_WEIGHTS)
    return snapshot(solver.MAX_ITER)


def follow(trainer: Trainer, result: ModelFile) -> ModelFile:
    """Train beside the first worker, which alone reads and writes the folder."""
    message: Any = workers.from_first(None)
    if isinstance(message, ModelFile):  # the run was already finished
        return message
    trainer.train(_restore(trainer, message, Path(result.name)), trainer.solver.MAX_ITER)
    return workers.from_first(result)


def _restore(trainer: Trainer, saved: dict[str, Any], path: Path) -> int:
    """Take up a checkpoint, if `saved` is not empty, and return the number of steps done."""
    if not saved:
        return 0
    load_weights(trainer.model, ModelFile.from_content(saved, path).weights, str(path))
    trainer.optimizer.load_state_dict(saved["optimizer"])
    log.info("Resuming after step %d.", saved["step"])
    return saved["step"]
