"""Convert a checkpoint of Detectron2, FsDet, MMRotate or oriented-det."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.files import refuse_existing, refuse_replacing_input


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    parser.add_argument(
        "--config-file",
        type=Path,
        metavar="F",
        help="the config that it was trained with (default: the one in it or beside it)",
    )
    parser.add_argument(
        "--classes",
        type=arguments.names,
        metavar="A,B",
        help="its classes, in training order (default: those that it names)",
    )
    parser.add_argument(
        "--licence",
        "--license",
        metavar="TEXT",
        help="the weights' terms, to record (default: DOTA's for its classes, else unknown)",
    )
    arguments.add_output(parser, "the model file to write", required=True, metavar="M")
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    from fsdet.checkpoint.importing import import_checkpoint

    refuse_replacing_input(args.out, [args.checkpoint, args.config_file])
    refuse_existing(args.out, args.overwrite)
    model = import_checkpoint(
        args.checkpoint, args.config_file, args.classes, args.licence, args.options
    )
    model.save(args.out)
    print(args.out)
