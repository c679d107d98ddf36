"""Train or score from a yaml file that names its datasets, as Detectron2's train_net.py does."""

import argparse
import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode

from fsdet import workers
from fsdet.api.configuring import PREDICTION_KEYS, training_config
from fsdet.api.detector import Detector
from fsdet.api.training import train
from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli import arguments, launching
from fsdet.config.checks import lookup
from fsdet.data.image_checks import check_images
from fsdet.data.loading import load_dataset
from fsdet.engine.run_folder import MODEL
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.files import write_json
from fsdet.report.tables import scores_table

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config-file", required=True, metavar="F", help="a path or shipped name")
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score OUTPUT_DIR/model.pth, or MODEL.WEIGHTS from the command line",
    )
    parser.add_argument("--resume", action="store_true", help="go on with the run in OUTPUT_DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in OUTPUT_DIR")
    arguments.add_workers(parser)
    arguments.add_options(parser)
    parser.add_argument("--opts", action="store_true", help=argparse.SUPPRESS)  # FsDet's habit
    arguments.add_boxes(parser)
    words, options = arguments.split_options(list(sys.argv[1:] if argv is None else argv))
    args = parser.parse_args(words)
    args.options = options
    return launching.launch(_run, args, "train_net.py")


def _run(args: argparse.Namespace) -> None:
    options = args.options
    cfg = training_config(args.config_file, options, args.boxes)
    out, boxes = Path(cfg.OUTPUT_DIR), cfg.MODEL.BOXES
    tests = {
        name: check_images(load_dataset(name, "eval", boxes=boxes), cfg.INPUT.BANDS)[0]
        for name in cfg.DATASETS.TEST
    }
    model = out / MODEL
    if args.eval_only:
        if not tests:
            raise UserError("DATASETS.TEST is empty, so there is nothing to score.")
        if "MODEL.WEIGHTS" in options[::2]:
            model = Path(cfg.MODEL.WEIGHTS)
        trained = ModelFile.load(model)
    elif len(cfg.DATASETS.TRAIN) == 1:
        dataset = load_dataset(cfg.DATASETS.TRAIN[0], "train", boxes=boxes)
        trained = train(cfg, dataset, out, **arguments.rerun(args))
    else:
        raise UserError(f"DATASETS.TRAIN must name one dataset, not {list(cfg.DATASETS.TRAIN)}.")

    results = {}
    detector = Detector(trained, _test_options(cfg))
    detector.card.check_boxes(boxes)
    for name, dataset in tests.items():
        log.info("Scoring %s on %s", model, dataset.source)
        share = replace(dataset, records=list(workers.share(dataset.records)))
        found = Detections.concatenate(workers.gather(detector.detect_dataset(share)))
        scores = detector.score(found, dataset, cfg.TEST.METRIC)
        results[name] = scores.to_json()
        print(f"{name}\n{scores_table(scores)}")
    if results and model == out / MODEL and workers.rank() == 0:
        write_json(out / "scores.json", results)


def _test_options(cfg: CfgNode) -> list[str]:
    """Scoring takes these from the yaml, and all else from the model file."""
    return [word for key in PREDICTION_KEYS.split() for word in (key, str(lookup(cfg, key)))]
