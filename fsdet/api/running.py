"""One training run in its folder: checked first, resumable throughout, and saved at the end."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from detectron2.config import CfgNode

from fsdet import workers
from fsdet.api.run_identity import run_identity
from fsdet.api.run_steps import follow, lead
from fsdet.api.run_summary import log_summary
from fsdet.checkpoint.building import build_model, restore_model
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.checkpoint.pretrained import load_trunk, trunk_licence
from fsdet.data.image_checks import check_images
from fsdet.data.imagery import band_count
from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts
from fsdet.data.shots import save_shots
from fsdet.data.training_set import TrainingSet
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.features import FeatureStore
from fsdet.engine.run_folder import fingerprint
from fsdet.engine.solver import fit_schedule
from fsdet.engine.trainer import Trainer
from fsdet.errors import UserError
from fsdet.files import write_text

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
    check_output(out, resume, overwrite)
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

    weights = [model.state_dict(), *(head.weights for head in start.kept)]
    identity = run_identity(cfg, weights, dataset, digests, start.zoom, out if resume else None)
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
        return follow(trainer, result)
    with run_folder.claim(out, identity, resume, overwrite):
        if resume and (finished := _finished_model(out, result)):
            log.info("%s is already finished.", out)
            return workers.from_first(finished)
        log_summary(trainer, dataset, len(data.tiles), result)
        write_text(out / run_folder.CONFIG, cfg.dump())
        if cfg.MODEL.ROI_HEADS.NOVEL_CLASSES:
            save_shots(dataset, out / run_folder.SHOTS)
        trained = start.finish(lead(trainer, result, out))
        trained.save(out / run_folder.MODEL)
        (out / run_folder.CHECKPOINT).unlink(missing_ok=True)
        log.info("Wrote %s", trained.name)
        return workers.from_first(trained)


def check_output(out: Path, resume: bool, overwrite: bool) -> None:
    """Only the first worker asks: the others might find the folder that it has just claimed."""
    if workers.rank() == 0:
        run_folder.check_available(out, resume, overwrite)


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


def _finished_model(out: Path, expected: ModelFile) -> ModelFile | None:
    if not (out / run_folder.MODEL).is_file() or (out / run_folder.CHECKPOINT).is_file():
        return None
    model = ModelFile.load(out / run_folder.MODEL)
    return model if model.history[-1:] == expected.history[-1:] else None
