"""Train and score on the datasets that a yaml file names, as Detectron2's train_net.py does."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode

from fsdet import workers
from fsdet.api.configuring import PREDICTION_KEYS, training_config
from fsdet.api.detector import Detector
from fsdet.api.running import check_output
from fsdet.api.training import train
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.checks import lookup
from fsdet.data.image_checks import check_images
from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.engine.run_folder import MODEL
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.scoring import Scores
from fsdet.files import write_json

log = logging.getLogger(__name__)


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
    out, own = Path(cfg.OUTPUT_DIR), Path(cfg.OUTPUT_DIR, MODEL)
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
        model = ModelFile.load(Path(cfg.MODEL.WEIGHTS) if "MODEL.WEIGHTS" in options[::2] else own)
    else:
        dataset = load_dataset(cfg.DATASETS.TRAIN[0], "train", boxes=cfg.MODEL.BOXES)
        model = train(cfg, dataset, out, resume=resume, overwrite=overwrite)

    detector, results = Detector(model, _test_options(cfg)), {}
    detector.card.check_boxes(cfg.MODEL.BOXES)
    for name, dataset in tests.items():
        log.info("Scoring %s on %s", model.name, dataset.source)
        scores = detector.score(_detect_together(detector, dataset), dataset, cfg.TEST.METRIC)
        results[name] = scores.to_json()
        yield name, scores
    if results and Path(model.name) == own and workers.rank() == 0:
        write_json(out / "scores.json", results)


def _detect_together(detector: Detector, dataset: Dataset) -> Detections:
    """Every worker takes a share of the images, and gets the detections of all."""
    share = replace(dataset, records=list(workers.share(dataset.records)))
    return Detections.concatenate(workers.gather(detector.detect_dataset(share)))


def _test_options(cfg: CfgNode) -> list[str]:
    """Scoring takes these from the yaml, and all else from the model file."""
    return [word for key in PREDICTION_KEYS.split() for word in (key, str(lookup(cfg, key)))]
