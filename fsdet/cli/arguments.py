"""Arguments that several commands share, and the KEY VALUE pairs among them."""

import argparse
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsdet.api.detector import Detector


_CONFIG_KEY = re.compile(r"[A-Z][A-Z0-9_]*(\.\w+)+|SEED|OUTPUT_DIR")


def parse(parser: argparse.ArgumentParser, argv: Sequence[str] | None = None) -> argparse.Namespace:
    """The arguments, with the pairs as `options`."""
    words, options = split_options(sys.argv[1:] if argv is None else argv, _valued_flags(parser))
    args = parser.parse_args(words)
    if options and "options" not in args:
        parser.error(f"this command runs no model, so takes no config keys such as {options[0]}")
    args.options = options
    return args


def split_options(words: Sequence[str], flags: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """The other words, and the pairs. A word after one of `flags` is no key: `--class SU.27`."""
    rest: list[str] = []
    options: list[str] = []
    remaining = iter(words)
    for word in remaining:
        is_value = bool(rest) and rest[-1] in flags
        if _CONFIG_KEY.fullmatch(word) and not is_value and not Path(word).exists():
            options += [word, *([value] if (value := next(remaining, None)) is not None else [])]
        else:
            rest.append(word)
    return rest, options


def _valued_flags(parser: argparse.ArgumentParser) -> set[str]:
    """Those that must be followed by a value, in any of the parser's commands."""
    flags: set[str] = set()
    for action in parser._actions:
        if action.nargs in (None, "+"):
            flags.update(action.option_strings)
        if isinstance(action.choices, dict):
            flags.update(*map(_valued_flags, action.choices.values()))
    return flags


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Let the command take KEY VALUE pairs, which `parse` finds."""
    parser.epilog = "KEY VALUE pairs set config keys, as in MODEL.DEVICE cpu."
    parser.set_defaults(options=[])
    add_import(parser)


def add_import(parser: argparse.ArgumentParser) -> None:
    about = "a .py file or module of yours that registers a loss, head or config key; repeatable"
    parser.add_argument(
        "--import", dest="imports", action="append", default=[], metavar="MODULE", help=about
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    about = "processes that share each batch, one for each GPU; not needed under torchrun"
    parser.add_argument("--num-gpus", type=int, default=1, metavar="N", help=about)


def add_novel(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument("--novel", type=names, default=[], metavar="A,B", help=about)


def add_boxes(parser: argparse.ArgumentParser) -> None:
    about = "the kind of box (default: the model's or config's, else the labels')"
    parser.add_argument("--boxes", choices=["upright", "oriented"], help=about)


def add_bands(parser: argparse.ArgumentParser) -> None:
    def bands(text: str) -> tuple[int, ...]:
        return tuple(map(int, names(text)))

    about = "a raster's red, green and blue, counted from 1 (default: the model's, else its tags)"
    parser.add_argument("--bands", type=bands, default=(), metavar="R,G,B", help=about)


def add_stretch(parser: argparse.ArgumentParser) -> None:
    def stretch(text: str) -> tuple[float, ...]:
        from fsdet.data.stretch import Stretch

        low, high = names(text)
        if low.endswith("%") != high.endswith("%"):
            raise ValueError(text)
        return Stretch(float(low.rstrip("%")), float(high.rstrip("%")), not low.endswith("%"))

    about = (
        "the values that become black and white in imagery of more than 8 bits, or percentiles "
        "as in 2%%,98%% (default: the model's)"
    )
    parser.add_argument("--stretch", type=stretch, default=(), metavar="LOW,HIGH", help=about)
    # Else argparse takes decibels such as -25,0 for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def add_scale(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"enlarge the images X times (default: {default})"
    parser.add_argument("--scale", type=float, metavar="X", help=about)


def add_metric(parser: argparse.ArgumentParser) -> None:
    about = "whose AP to compute (default: voc07)"
    parser.add_argument("--metric", choices=["voc07", "voc12", "coco"], default="voc07", help=about)


def add_area(parser: argparse.ArgumentParser, about: str) -> None:
    parser.add_argument("--area", type=Path, metavar="LAYER", help=about)
    parser.add_argument("--area-layer", metavar="NAME", help="where --area has several")


def add_output(parser: argparse.ArgumentParser, about: str, **options: Any) -> None:
    parser.add_argument("--out", type=Path, help=about, **options)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def add_run(parser: argparse.ArgumentParser, configs: str) -> None:
    add_output(
        parser,
        "the folder for model.pth, the config, metrics and log",
        required=True,
        metavar="DIR",
    )
    parser.add_argument("--config-file", metavar="F", help=f"a path, or a shipped name: {configs}")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    add_workers(parser)
    add_options(parser)


def given(args: argparse.Namespace, names: str) -> dict[str, Any]:
    """Those arguments, as keywords."""
    return {name: getattr(args, name) for name in names.split()}


def rerun(args: argparse.Namespace) -> dict[str, Any]:
    return given(args, "resume overwrite")


def load_detector(args: argparse.Namespace) -> "Detector":
    from fsdet.api.detector import Detector

    detector = Detector.load(args.model, args.options)
    detector.card.check_boxes(args.boxes)
    return detector
