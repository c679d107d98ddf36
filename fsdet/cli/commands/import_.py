"""Convert a Detectron2 or FsDet Faster R-CNN checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.files import refuse_existing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    parser.add_argument(
        "--config-file",
        type=Path,
        required=True,
        metavar="F",
        help="the yaml that it was trained with",
    )
    parser.add_argument(
        "--classes",
        type=arguments.names,
        required=True,
        metavar="A,B",
        help="its classes, in training order",
    )
    arguments.add_output(parser, "the model file to write", required=True, metavar="M")


def run(args: Namespace) -> None:
    from fsdet.checkpoint.importing import import_checkpoint

    refuse_existing(args.out, args.overwrite)
    import_checkpoint(args.checkpoint, args.config_file, args.classes).save(args.out)
    print(args.out)
