"""Score a model, or a file of detections."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.errors import UserError
from fsdet.files import refuse_existing

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=Path, metavar="M")
    source.add_argument(
        "--predictions",
        type=Path,
        metavar="P",
        help="COCO results, a folder of VOC or DOTA results, or predict's output",
    )
    add_data(parser)
    arguments.add_novel(parser, "default: the model's novel classes")
    parser.add_argument("--metric", choices=["voc07", "voc12", "coco"], default="voc07")
    parser.add_argument(
        "--confusion", action="store_true", help="also show which class was taken for which"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_output(
        parser, "a folder for the scores, detections and confusion table", metavar="DIR"
    )
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.data.names import resolve_names
    from fsdet.evaluation.confusion import confusion_table
    from fsdet.evaluation.results import read_results
    from fsdet.evaluation.scoring import score
    from fsdet.report.evaluation import save_evaluation
    from fsdet.report.tables import confusion_text, scores_table

    if args.predictions and args.options:
        raise UserError(f"No model runs, so there are no config keys such as {args.options[0]}.")
    if args.out:
        refuse_existing(args.out, args.overwrite)
    detector = arguments.load_detector(args) if args.model else None
    dataset = read_data(args, "eval", detector.boxes if detector else args.boxes)
    log.info("Data: %s: %d images", dataset.source, len(dataset.records))
    if detector:
        novel = resolve_names(args.novel, dataset.classes, dataset.source)
        detections = detector.detect_dataset(dataset)
        scores = detector.score(detections, dataset, args.metric, novel)
    else:
        detections = read_results(args.predictions, dataset)
        scores = score(detections, dataset, metric=args.metric, novel=args.novel)
    result, text = scores.to_json(), scores_table(scores)
    if args.confusion or args.out:
        confident = (
            detector.confident(detections) if detector else detections[detections.scores >= 0.5]
        )
        confusion = confusion_table(confident, dataset, min_score=0)
        if args.confusion:
            result["confusion"], text = (
                confusion.to_json(),
                f"{text}\n\n{confusion_text(confusion)}",
            )
        if args.out:
            save_evaluation(args.out, scores, detections, confusion)
    print(json.dumps(result) if args.json else text)
