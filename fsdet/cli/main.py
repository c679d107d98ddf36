"""The `fsdet` command line. It imports nothing heavy, so that `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fsdet import __version__
from fsdet.cli import arguments, console

_OPTIONS = "KEY VALUE pairs set config keys, as in MODEL.DEVICE cpu."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fsdet", description="Teach an overhead-image detector new classes from a few boxes."
    )
    parser.add_argument("--version", action="version", version=f"fsdet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, epilog: str | None = _OPTIONS) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, epilog=epilog)

    demo = command("demo", "Train a base detector, teach it new classes, and show the result.")
    demo.add_argument("--data", help="labelled images (default: generated scenes)")
    demo.add_argument(
        "--novel", type=arguments.names, default=[], metavar="A,B", help="the classes to teach"
    )
    demo.add_argument(
        "--shots", type=int, default=10, metavar="K", help="boxes a class (default: 10)"
    )
    arguments.add_boxes(demo)
    arguments.add_output(demo, "default: runs/demo", default=Path("runs/demo"), metavar="DIR")
    demo.add_argument("--resume", action="store_true", help="go on with the demo in --out")

    inspect = command("inspect", "Show a dataset's counts, sizes and problems.", None)
    arguments.add_data(inspect, positional=True)
    inspect.add_argument("--json", action="store_true", help="print JSON")

    train = command("train", "Train a base detector.")
    arguments.add_data(train)
    train.add_argument(
        "--novel", type=arguments.names, default=[], metavar="A,B", help="classes to leave out"
    )
    arguments.add_run(train, "small, medium, r50, r101, fgo2d (default: one that suits the device)")

    adapt = command("adapt", "Teach a detector new classes from a few boxes.")
    adapt.add_argument("--model", type=Path, required=True, metavar="M", help="the base model")
    arguments.add_data(adapt)
    adapt.add_argument(
        "--shots", type=int, metavar="K", help="objects a class (default: every label)"
    )
    source = adapt.add_mutually_exclusive_group()
    source.add_argument("--seed", type=int, metavar="S", help="which shots are drawn (default: 0)")
    source.add_argument(
        "--shot-list", type=Path, metavar="DIR", help="published lists, or a run's shots.json"
    )
    arguments.add_run(adapt, "tfa_fc, tfa_cos, hald (the default)")

    evaluate = command("eval", "Score a model, or a file of detections.")
    source = evaluate.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=Path, metavar="M")
    source.add_argument(
        "--predictions",
        type=Path,
        metavar="P",
        help="COCO results, a folder of VOC or DOTA results, or predict's output",
    )
    arguments.add_data(evaluate)
    evaluate.add_argument(
        "--novel",
        type=arguments.names,
        default=[],
        metavar="A,B",
        help="default: the model's novel classes",
    )
    evaluate.add_argument("--metric", choices=["voc07", "voc12", "coco"], default="voc07")
    evaluate.add_argument(
        "--confusion", action="store_true", help="also show which class was taken for which"
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_output(
        evaluate, "a folder for the scores, detections and confusion table", metavar="DIR"
    )

    predict = command("predict", "Find objects in images.")
    predict.add_argument("--model", type=Path, required=True, metavar="M")
    predict.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    arguments.add_output(
        predict,
        "a .json, a .csv or a picture; a folder with --format",
        required=True,
        metavar="PATH",
    )
    predict.add_argument(
        "--format",
        choices=["pictures", "dota", "fair1m"],
        help="fill a folder with pictures or submission files",
    )
    predict.add_argument(
        "--classes", type=arguments.names, metavar="A,B", help="only these classes"
    )
    predict.add_argument(
        "--min-score", type=float, metavar="S", help="default: the model's threshold for each class"
    )
    arguments.add_boxes(predict)

    convert = command("import", "Convert a Detectron2 or FsDet Faster R-CNN checkpoint.", None)
    convert.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    convert.add_argument(
        "--config-file",
        type=Path,
        required=True,
        metavar="F",
        help="the yaml that it was trained with",
    )
    convert.add_argument(
        "--classes",
        type=arguments.names,
        required=True,
        metavar="A,B",
        help="its classes, in training order",
    )
    arguments.add_output(convert, "the model file to write", required=True, metavar="M")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    words, options = arguments.split_options(list(sys.argv[1:] if argv is None else argv))
    args = parser.parse_args(words, argparse.Namespace(options=options))
    if options and (args.command in ("inspect", "import") or getattr(args, "predictions", None)):
        parser.error(f"this command runs no model, so takes no config keys such as {options[0]}")

    def work() -> None:
        from fsdet.cli import commands

        getattr(commands, f"run_{args.command}")(args)

    return console.run(work, f"fsdet {args.command}")
