"""Arguments that several commands share."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsdet.api.detector import Detector

_CONFIG_KEY = re.compile(r"[A-Z][A-Z0-9_]*(\.\w+)+|SEED|OUTPUT_DIR")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def split_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Take `KEY VALUE` pairs out of a command line, wherever they stand."""
    rest: list[str] = []
    options: list[str] = []
    remaining = iter(words)
    for word in remaining:
        is_value = bool(rest) and rest[-1] in ("--out", "--data", "--model", "--save-dir")
        if _CONFIG_KEY.fullmatch(word) and not is_value and not Path(word).exists():
            options += [word, *([value] if (value := next(remaining, None)) is not None else [])]
        else:
            rest.append(word)
    return rest, options


def add_options(parser: argparse.ArgumentParser) -> None:
    """Let the command take what `split_options` finds."""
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
    about = "the kind of box (default: the model's or config's, else upright)"
    parser.add_argument("--boxes", choices=["upright", "oriented"], help=about)


def add_bands(parser: argparse.ArgumentParser) -> None:
    def bands(text: str) -> tuple[int, ...]:
        return tuple(map(int, names(text)))

    about = "a raster's red, green and blue, counted from 1 (default: the model's, else its tags)"
    parser.add_argument("--bands", type=bands, default=(), metavar="R,G,B", help=about)


def add_scale(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"enlarge the images X times (default: {default})"
    parser.add_argument("--scale", type=float, metavar="X", help=about)


def with_bands(args: argparse.Namespace) -> list[str]:
    """The KEY VALUE pairs, and `--bands` as one more."""
    return [*args.options, *(["INPUT.BANDS", str(args.bands)] if args.bands else [])]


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


def rerun(args: argparse.Namespace) -> dict[str, Any]:
    return {"resume": args.resume, "overwrite": args.overwrite}


def load_detector(args: argparse.Namespace) -> "Detector":
    from fsdet.api.detector import Detector

    detector = Detector.load(args.model, args.options)
    detector.card.check_boxes(args.boxes)
    return detector
