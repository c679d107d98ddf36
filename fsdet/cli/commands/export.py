"""Write a model as one ONNX file, which predicts without PyTorch or Detectron2."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, reading
from fsdet.errors import UserError
from fsdet.files import refuse_existing
from fsdet.options import with_bands


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, metavar="M")
    arguments.add_output(parser, "the .onnx file to write", required=True, metavar="PATH")
    parser.add_argument(
        "--int8",
        action="store_true",
        help="quantise, calibrating on --data, which may also be images without labels",
    )
    add_data(parser, required=False)
    arguments.add_metric(parser)
    parser.add_argument(
        "--max-loss",
        type=float,
        default=1.0,
        metavar="POINTS",
        help="the most AP that --int8 may lose (default: 1)",
    )
    arguments.add_bands(parser)
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    if args.int8 != bool(args.data):
        raise UserError("--int8 and --data go together: the data is what int8 calibrates on.")
    refuse_existing(args.out, args.overwrite)
    args.options = with_bands(args.options, args.bands)
    asked = arguments.given(args, "metric max_loss overwrite subset") | reading(args)
    if comparison := arguments.load_detector(args).export(args.out, int8=args.data, **asked):
        for title, (before, after) in comparison.figures.items():
            print(f"{title}: {before:.1f} in float32, {after:.1f} in int8")
    print(args.out)
