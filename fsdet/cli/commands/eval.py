"""Score a model, or a file of detections."""

import json
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.errors import UserError

if TYPE_CHECKING:
    from fsdet.evaluation.outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=Path, metavar="M")
    source.add_argument(
        "--predictions",
        type=Path,
        metavar="P",
        help="COCO results, a folder of VOC or DOTA results, or predict's file or map layer",
    )
    parser.add_argument("--predictions-layer", metavar="NAME", help="where P has several")
    add_data(parser)
    arguments.add_novel(parser, "default: the model's novel classes")
    arguments.add_metric(parser)
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="S",
        help="for recall and precision (default: the model's thresholds, or all of a file)",
    )
    arguments.add_area(parser, "fully labelled ground, within which to score")
    arguments.add_scale(parser, "as the model saw each class")
    arguments.add_bands(parser)
    arguments.add_stretch(parser)
    parser.add_argument(
        "--confusion", action="store_true", help="also show which class was taken for which"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_output(
        parser, "a folder for report.html, the scores and the detections", metavar="DIR"
    )
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.api.evaluating import Evaluation

    if args.predictions and args.options:
        raise UserError(f"No model runs, so there are no config keys such as {args.options[0]}.")
    if args.predictions_layer and not args.predictions:
        raise UserError("--predictions-layer names a layer of the file that --predictions gives.")
    names = "metric novel min_score area area_layer out overwrite scale bands stretch"
    evaluation = Evaluation(**arguments.given(args, names))
    if args.model:
        detector = arguments.load_detector(args)
        outcome = evaluation.of_model(detector, read_data(args, "eval", detector.boxes))
    else:
        read = partial(read_data, args, "eval")
        labels = read(args.boxes) if args.boxes else read
        outcome = evaluation.of_file(args.predictions, labels, args.predictions_layer)
    print(_json(outcome, args.confusion) if args.json else _text(outcome, args.confusion))


def _json(outcome: "Outcome", with_confusion: bool) -> str:
    confusion = {"confusion": outcome.confusion.to_json()} if with_confusion else {}
    return json.dumps(outcome.scores.to_json() | confusion)


def _text(outcome: "Outcome", with_confusion: bool) -> str:
    from fsdet.report.tables import confusion_text, scores_table

    confusion = f"\n\n{confusion_text(outcome.confusion)}" if with_confusion else ""
    return scores_table(outcome.scores) + confusion
