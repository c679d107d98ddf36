"""The arguments that say which labels to read."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsdet.cli.arguments import add_boxes, given

if TYPE_CHECKING:
    from fsdet.data.records import BoxKindName, Dataset
    from fsdet.data.subsets import Purpose


def add_data(parser: ArgumentParser, positional: bool = False, required: bool = True) -> None:
    about = "a folder or label file in any supported format, or a name such as dior_trainval_base1"
    if positional:
        parser.add_argument("data", metavar="DATA", help=about)
    else:
        parser.add_argument("--data", required=required, help=about)
    parser.add_argument("--subset", help="a list or subfolder, such as val, or all")
    parser.add_argument(
        "--images", type=Path, help="where the images are, if apart from the labels"
    )
    add_boxes(parser)
    parser.add_argument(
        "--class", dest="class_name", metavar="NAME", help="the class of every labelled object"
    )
    parser.add_argument(
        "--class-field", metavar="COLUMN", help="where a map layer or CSV file has its classes"
    )
    parser.add_argument("--layer", help="the layer to read, in a file that has several")
    parser.add_argument(
        "--coverage",
        choices=["partial", "complete"],
        help="whether every object is labelled (default: partial for map layers, else complete)",
    )
    parser.add_argument(
        "--misfit",
        choices=["scale", "rotate", "keep"],
        help="for labels that do not fit their image: scale the boxes to it, rotate them by its "
        "EXIF tag, or keep them as they are; boxes outside it are then left out",
    )
    parser.add_argument(
        "--rename",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="rename one of the data's classes; may be repeated",
    )


def read_data(args: Namespace, purpose: "Purpose", boxes: "BoxKindName | None") -> "Dataset":
    from fsdet.data.loading import load_dataset

    return load_dataset(args.data, purpose, boxes=boxes, subset=args.subset, **reading(args))


def reading(args: Namespace) -> dict[str, Any]:
    """Those keywords of `load_dataset` that hold for every subset."""
    return given(args, "images class_name class_field layer coverage misfit") | {
        "rename": dict(args.rename)
    }


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.partition("="))
    if not old or not new:
        raise ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new
