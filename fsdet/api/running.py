"""One training run in its folder: checked first, resumable throughout, and saved at the end."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.config import CfgNode

from fsdet import workers
from fsdet.checkpoint.building import build_model, load_weights, restore_model
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.checkpoint.pretrained import load_trunk, trunk_licence
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.config import get_config
from fsdet.config.loading import merge, read_layers
from fsdet.data.image_checks import check_images
from fsdet.data.imagery import band_count
from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts
from fsdet.data.shots import save_shots
from fsdet.data.training_set import TrainingSet
from fsdet.data.zooms import Zoom
from fsdet.engine import hooks, run_folder
from fsdet.engine.features import FeatureStore
from fsdet.engine.run_folder import fingerprint
from fsdet.engine.solver import fit_schedule
from fsdet.engine.trainer import Trainer
from fsdet.errors import UserError
from fsdet.files import write_text
from fsdet.report.plots import plot_class_weights

log = logging.getLogger(__name__)


class Start(NamedTuple):
    model: ModelFile | None  # None starts from a trunk's weights
    zoom: Zoom
    novel: tuple[str, ...] = ()  # without a model to say so
    kept: Sequence[ModelFile] = ()  # added heads that do not train, and that `finish` brings back
    finish: Callable[[ModelFile], ModelFile] = lambda trained: trained  # gives what is saved


def run_training(
    cfg: CfgNode,
    dataset: Dataset,
    start: Start,
    out: Path,
    resume: bool,
    overwrite: bool,
    features: FeatureStore | None = None,
) -> ModelFile:
    """`cfg` is filled in along the way."""
    if workers.rank() == 0:
        run_folder.check_available(out, resume, overwrite)
    _set_classes(cfg, dataset, start.model, start.novel)
    _note_band_count(cfg, dataset)
    dataset, digests = check_images(dataset, cfg.INPUT.BANDS)
    data = TrainingSet(dataset, cfg, start.zoom)
    model = build_model(cfg) if start.model is None else restore_model(start.model, cfg)
    origin = start.model or ModelFile(
        cfg, {}, {}, dataset.held_out, (load_trunk(model, cfg),), licence=trunk_licence(cfg)
    )
    fit_schedule(cfg, len(data), model.parameter_count)
    cfg.OUTPUT_DIR = str(out)

    weights, kept = model.state_dict(), [head.weights for head in start.kept]
    identity = {
        "model": fingerprint([weights, kept] if kept else weights),
        "data": _data_fingerprint(cfg, dataset, digests, start.zoom),
        "options": _options_fingerprint(cfg, out if resume else None),
    }
    objects = sum(class_counts(dataset).values())
    step = f"{cfg.SOLVER.MAX_ITER} steps on {objects} objects (run {fingerprint(identity)})"
    result = ModelFile(
        cfg,
        weights={},
        thresholds=default_thresholds(cfg),
        held_out=origin.held_out,
        history=(*origin.history, step),
        trained_on=tuple(sorted({*origin.trained_on, *digests})),
        name=str(out / run_folder.MODEL),
        zooms=dict.fromkeys(cfg.MODEL.ROI_HEADS.CLASS_NAMES, start.zoom),
        licence=origin.licence,
    )
    trainer = Trainer(cfg, model, data, features)
    if workers.rank() > 0:
        return _follow(trainer, result)
    with run_folder.claim(out, identity, resume, overwrite):
        if resume and (finished := _finished_model(out, result)):
            log.info("%s is already finished.", out)
            return workers.from_first(finished)
        _describe(trainer, dataset, len(data.tiles), result)
        write_text(out / run_folder.CONFIG, cfg.dump())
        if cfg.MODEL.ROI_HEADS.NOVEL_CLASSES:
            save_shots(dataset, out / run_folder.SHOTS)
        trained = start.finish(_train(trainer, result, out))
        trained.save(out / run_folder.MODEL)
        (out / run_folder.CHECKPOINT).unlink(missing_ok=True)
        log.info("Wrote %s", trained.name)
        return workers.from_first(trained)


def _follow(trainer: Trainer, result: ModelFile) -> ModelFile:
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
    trainer.feed.load_state_dict(saved.get("feed", {}))
    log.info("Resuming after step %d.", saved["step"])
    return saved["step"]


def _note_band_count(cfg: CfgNode, dataset: Dataset) -> None:
    """A model's bands are for one kind of raster. On another they would swap colours unseen."""
    paths = (Path(record["file_name"]) for record in dataset.records if cfg.INPUT.BANDS)
    counts = {band_count(path): path for path in paths if path.is_file()}
    counts.pop(0, None)
    if (known := cfg.INPUT.BANDS_OF) and (others := counts.keys() - {known}):
        raise UserError(
            f"The model takes bands {', '.join(map(str, cfg.INPUT.BANDS))} of {known}, and "
            f"{counts[min(others)]} has {min(others)}. Say which to use with --bands."
        )
    if len(counts) == 1:
        (cfg.INPUT.BANDS_OF,) = counts


def _set_classes(
    cfg: CfgNode, dataset: Dataset, start: ModelFile | None, novel: tuple[str, ...]
) -> None:
    counts = class_counts(dataset)
    if start is None or not start.classes:
        # Without a predictor to inherit, only what base training left out is novel.
        later = {class_key(name) for name in (start.held_out if start else novel)}
        set_classes(cfg, counts, tuple(name for name in counts if class_key(name) in later))
        return
    # Base classes keep their counts through fine-tuning, and so stay head or tail.
    by_key = {class_key(name): count for name, count in counts.items()}
    merged = {name: count or by_key.get(class_key(name), 0) for name, count in start.counts.items()}
    set_classes(cfg, merged, start.novel)


def _data_fingerprint(cfg: CfgNode, dataset: Dataset, digests: list[str], zoom: Zoom) -> str:
    """Parts that make no difference are left out, as they are in the runs of earlier versions."""
    parts: list[Any] = [digests, [record["annotations"] for record in dataset.records]]
    if any(marked := [record.get("background") for record in dataset.records]):
        parts.append(marked)
    if cfg.SURVEY.SELF_LABEL:
        parts.append(dataset.coverage)
    return fingerprint(parts if zoom == Zoom() else [*parts, zoom])


def _options_fingerprint(cfg: CfgNode, resumed: Path | None) -> str:
    """That of the `resumed` run, if it differs only by lacking keys that are at their defaults."""
    digest = fingerprint(deciding_options(cfg))
    if resumed is None or not (path := resumed / run_folder.CONFIG).is_file():
        return digest
    merge(saved := get_config(), read_layers(path)[-1][1], str(path), skip_unknown=True)
    is_same = fingerprint(deciding_options(saved)) == digest
    return run_folder.saved_identity(resumed).get("options", digest) if is_same else digest


def deciding_options(cfg: CfgNode) -> CfgNode:
    """`cfg` without what only says where and how fast the same run goes."""
    cfg = cfg.clone()
    del cfg["OUTPUT_DIR"], cfg["CACHE"], cfg["DATASETS"], cfg.DATALOADER["NUM_WORKERS"]
    del cfg.MODEL["WEIGHTS"], cfg.MODEL["DEVICE"]
    del cfg.SOLVER["CHECKPOINT_PERIOD"], cfg.SOLVER["CHECKPOINT_SECONDS"]
    return cfg


def _finished_model(out: Path, expected: ModelFile) -> ModelFile | None:
    if not (out / run_folder.MODEL).is_file() or (out / run_folder.CHECKPOINT).is_file():
        return None
    model = ModelFile.load(out / run_folder.MODEL)
    return model if model.history[-1:] == expected.history[-1:] else None


def _describe(trainer: Trainer, dataset: Dataset, tiles: int, result: ModelFile) -> None:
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
    if result.config.SURVEY.SELF_LABEL and {"backbone", "rpn"} <= model.frozen:
        log.warning("A frozen RPN makes no surveys, so all that is unlabelled is background.")
    log.info(
        "Schedule: %d steps of %d images at rate %g; drops at %s",
        solver.MAX_ITER,
        solver.IMS_PER_BATCH,
        solver.BASE_LR,
        ", ".join(map(str, solver.STEPS)) or "none",
    )


def _train(trainer: Trainer, result: ModelFile, out: Path) -> ModelFile:
    model, solver, heads = trainer.model, trainer.solver, result.config.MODEL.ROI_HEADS
    checkpoint, metrics = out / run_folder.CHECKPOINT, hooks.Metrics(out)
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
        snapshot(step).save(checkpoint, feed=trainer.feed.state_dict(), **state)

    trainer.register_hooks(
        [
            hooks.Progress(),
            hooks.ClassWeights(heads.CLASS_NAMES),
            metrics,
            hooks.Checkpoints(save_checkpoint, solver.CHECKPOINT_PERIOD, solver.CHECKPOINT_SECONDS),
        ]
    )
    trainer.train(done, solver.MAX_ITER)
    if result.config.MODEL.LADCW.ENABLED:
        plot_class_weights(metrics.rows, heads.NOVEL_CLASSES, out / run_folder.CLASS_WEIGHTS)
    return snapshot(solver.MAX_ITER)
