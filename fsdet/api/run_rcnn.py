"""An R-CNN's training run: checked first, and resumable throughout."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from fvcore.common.config import CfgNode

from fsdet import workers
from fsdet.api.run_identity import data_fingerprint, history_step, run_identity
from fsdet.api.run_steps import follow, lead
from fsdet.api.run_summary import log_summary
from fsdet.api.running import check_output, note_band_count, run_in_folder
from fsdet.checkpoint.building import build_model, restore_model
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.checkpoint.pretrained import load_trunk, trunk_licence
from fsdet.data.georeference import read_georeference
from fsdet.data.image_checks import check_images
from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.data.registered import parse_name
from fsdet.data.selection import class_counts
from fsdet.data.training_set import TrainingSet
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.features import FeatureStore
from fsdet.engine.solver import fit_schedule
from fsdet.engine.trainer import Trainer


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
    note_band_count(cfg, dataset)
    dataset, digests = check_images(dataset, cfg.INPUT.BANDS)
    zoom, begun = start.zoom, run_folder.saved_identity(out) if resume else {}
    if begun.get("data") != data_fingerprint(dataset, digests, zoom):  # else it goes on as it began
        zoom = _with_resolution(zoom, cfg, dataset)
    data = TrainingSet(dataset, cfg, zoom)
    model = build_model(cfg) if start.model is None else restore_model(start.model, cfg)
    origin = start.model or ModelFile(
        cfg, {}, {}, dataset.held_out, (load_trunk(model, cfg),), licence=trunk_licence(cfg)
    )
    fit_schedule(cfg, len(data), model.parameter_count)
    cfg.OUTPUT_DIR = str(out)

    own, kept = model.state_dict(), [head.weights for head in start.kept]
    labels = data_fingerprint(dataset, digests, zoom)
    identity = run_identity(cfg, [own, kept] if kept else own, labels, out if resume else None)
    step = history_step(cfg.SOLVER.MAX_ITER, sum(class_counts(dataset).values()), identity)
    result = ModelFile(
        cfg,
        weights={},
        thresholds=default_thresholds(cfg),
        held_out=origin.held_out,
        history=(*origin.history, step),
        trained_on=tuple(sorted({*origin.trained_on, *digests})),
        name=str(out / run_folder.MODEL),
        zooms=dict.fromkeys(cfg.MODEL.ROI_HEADS.CLASS_NAMES, zoom),
        licence=origin.licence,
    )
    trainer = Trainer(cfg, model, data, features)
    if workers.rank() > 0:
        return follow(trainer, result)

    def work() -> ModelFile:
        log_summary(trainer, dataset, len(data.tiles), result)
        return start.finish(lead(trainer, result, out))

    shots = dataset if cfg.MODEL.ROI_HEADS.NOVEL_CLASSES else None
    return workers.from_first(run_in_folder(out, identity, cfg, shots, work, resume, overwrite))


def _with_resolution(zoom: Zoom, cfg: CfgNode, dataset: Dataset) -> Zoom:
    """`zoom`, with the metres a pixel of the median image, to which the others are then resized.

    A model that resizes every image has no resolution, and a benchmark's protocol knows of none.
    """
    if zoom.metres or cfg.INPUT.MIN_SIZE_TEST or any(map(parse_name, cfg.DATASETS.TRAIN)):
        return zoom
    metres = []
    for record in dataset.records:
        if (place := read_georeference(Path(record["file_name"]))) is None:
            return zoom
        metres.append(place.metres)
    return zoom._replace(metres=median_high(metres) / zoom.scale) if metres else zoom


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
