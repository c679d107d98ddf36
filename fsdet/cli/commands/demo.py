"""Teach a detector from a few boxes, score it, and draw the result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--data", help="labelled images (default: generated scenes)")
    arguments.add_novel(parser, "the classes to teach (default: all)")
    parser.add_argument(
        "--shots", type=int, default=10, metavar="K", help="boxes a class (default: 10)"
    )
    arguments.add_boxes(parser)
    arguments.add_output(parser, "default: runs/demo", default=Path("runs/demo"), metavar="DIR")
    parser.add_argument("--resume", action="store_true", help="go on with the demo in --out")
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.api.demo import demo
    from fsdet.report.tables import scores_table

    rerun = arguments.rerun(args)
    scores, pictures = demo(
        args.out, args.data, args.novel, args.shots, args.boxes, args.options, **rerun
    )
    print(scores_table(scores))
    print(f"\nPictures: {pictures}")
