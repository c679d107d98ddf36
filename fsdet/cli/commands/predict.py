"""Find objects in images."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from fsdet.cli import arguments
from fsdet.files import refuse_existing

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, metavar="M")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    arguments.add_output(
        parser,
        "a .json, a .csv or a picture; a folder with --format",
        required=True,
        metavar="PATH",
    )
    parser.add_argument(
        "--format",
        choices=["pictures", "dota", "fair1m"],
        help="fill a folder with pictures or submission files",
    )
    parser.add_argument("--classes", type=arguments.names, metavar="A,B", help="only these classes")
    parser.add_argument(
        "--min-score", type=float, metavar="S", help="default: the model's threshold for each class"
    )
    arguments.add_boxes(parser)
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.api.predicting import predict_to

    refuse_existing(args.out, args.overwrite)
    detector = arguments.load_detector(args)
    found = predict_to(detector, args.inputs, args.out, args.format, args.classes, args.min_score)
    for name, count in Counter(found.classes.tolist()).most_common():
        print(f"{name}: {count}")
    log.info("Wrote %d detections to %s", len(found), args.out)
