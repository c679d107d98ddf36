"""Find objects in images."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from fsdet.cli import arguments
from fsdet.files import refuse_replacing_input

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, metavar="M")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    arguments.add_output(
        parser,
        "a .json, .csv, .geojson, .gpkg or picture; a folder with --format",
        required=True,
        metavar="PATH",
    )
    parser.add_argument(
        "--format",
        choices=["pictures", "coco", "dota-labels", "yolo", "dota", "fair1m"],
        help="fill a folder with pictures, labels to correct, or submission files",
    )
    parser.add_argument("--layer", metavar="NAME", help="of a .gpkg (default: the file's stem)")
    parser.add_argument("--resume", action="store_true", help="go on with a run that was stopped")
    parser.add_argument("--classes", type=arguments.names, metavar="A,B", help="only these classes")
    parser.add_argument(
        "--min-score", type=float, metavar="S", help="default: the model's threshold for each class"
    )
    arguments.add_area(parser, "search only these polygons")
    arguments.add_scale(parser, "as the model saw each class")
    arguments.add_bands(parser)
    arguments.add_stretch(parser)
    arguments.add_boxes(parser)
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.api.predicting import predict_to
    from fsdet.api.prediction_output import Output

    refuse_replacing_input(args.out, [args.model, args.area, *filter(Path.is_file, args.inputs)])
    output = Output(args.out, args.format, args.layer, args.overwrite, args.resume)
    asked = arguments.given(args, "min_score classes scale bands stretch area area_layer")
    found = predict_to(arguments.load_detector(args), args.inputs, output, **asked)
    for name, count in Counter(found.classes.tolist()).most_common():
        print(f"{name}: {count}")
    log.info("Wrote %d detections to %s", len(found), args.out)
