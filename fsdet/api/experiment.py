"""Train and score on the datasets that a yaml file names, as Detectron2's train_net.py does."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode

from fsdet import workers
from fsdet.api.checks import check_writable
from fsdet.api.configuring import training_config
from fsdet.api.detector import Detector
from fsdet.api.evaluating import for_model
from fsdet.api.rescoring import changed_settings, finished_model, is_of_run, with_settings
from fsdet.api.running import check_output
from fsdet.api.training import train
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.pretrained import starting_model
from fsdet.data.image_checks import check_images
from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.scoring import Scores
from fsdet.evaluation.splits import check_split
from fsdet.files import write_json

log = logging.getLogger(__name__)

_SCORES = "scores.json"


def run_experiment(
    config_file: str | Path,
    options: Sequence[str] = (),
    boxes: str | None = None,
    *,
    eval_only: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> Iterator[tuple[str, Scores]]:
    """Each of `DATASETS.TEST` with its scores. Those of the run's own model go in its folder."""
    cfg = training_config(config_file, options, boxes)
    out = Path(cfg.OUTPUT_DIR)
    if eval_only and not cfg.DATASETS.TEST:
        raise UserError("DATASETS.TEST is empty, so there is nothing to score.")
    if not eval_only:
        if len(names := list(cfg.DATASETS.TRAIN)) != 1:
            raise UserError(f"DATASETS.TRAIN must name one dataset, not {names}.")
        check_output(out, resume, overwrite)
    tests = {
        name: check_images(load_dataset(name, "eval", boxes=cfg.MODEL.BOXES), cfg.INPUT.BANDS)[0]
        for name in cfg.DATASETS.TEST
    }
    if eval_only:
        is_named = "MODEL.WEIGHTS" in options[::2]
        model = ModelFile.load(Path(cfg.MODEL.WEIGHTS)) if is_named else finished_model(out)
        model.card().check_boxes(cfg.MODEL.BOXES)
        settings = changed_settings(model, cfg, config_file, options)
    else:
        dataset = load_dataset(cfg.DATASETS.TRAIN[0], "train", boxes=cfg.MODEL.BOXES)
        _check_splits(cfg, dataset, tests.values())
        model, settings = train(cfg, dataset, out, resume=resume, overwrite=overwrite), {}

    detector = Detector(with_settings(model, settings), ["MODEL.DEVICE", cfg.MODEL.DEVICE])
    tests = {name: for_model(detector.card, dataset) for name, dataset in tests.items()}
    if is_kept := workers.rank() == 0 and is_of_run(model, out):
        check_writable(out)
    run = model.history[-1] if model.history else ""
    results = _earlier_scores(out / _SCORES, run) if is_kept and (eval_only or resume) else {}
    if is_kept and not results:
        (out / _SCORES).unlink(missing_ok=True)
    for name, dataset in tests.items():
        log.info("Scoring %s on %s", model.name, dataset.source)
        dataset.log_problems()
        scores = detector.score(_detect_together(detector, dataset), dataset, cfg.TEST.METRIC)
        if is_kept:
            results[name] = scores.to_json() | {"model": run, "settings": settings}
            write_json(out / _SCORES, results)
        yield name, scores


def _check_splits(cfg: CfgNode, training: Dataset, tests: Collection[Dataset]) -> None:
    """Before training, what scoring would refuse after it."""
    if not (datasets := [one for one in tests if one.split or one.novel]):
        return
    start = starting_model(cfg)
    for dataset in datasets:
        if start:
            check_split(start.name, start.classes, (*start.novel, *start.held_out), dataset)
        else:
            check_split(training.source, training.classes, training.held_out, dataset)


def _earlier_scores(path: Path, run: str) -> dict[str, Any]:
    """The entries, by dataset, but for those that name another model."""
    if not path.is_file():
        return {}
    try:
        entries = json.loads(path.read_bytes()).items()
        return {name: old for name, old in entries if old.get("model", run) == run}
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged. Delete it, and score again.") from None


def _detect_together(detector: Detector, dataset: Dataset) -> Detections:
    """Every worker takes a share of the images, and gets the detections of all."""
    share = replace(dataset, records=list(workers.share(dataset.records)))
    return Detections.concatenate(workers.gather(detector.detect_dataset(share)))
