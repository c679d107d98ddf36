"""Arguments that several commands share."""

import argparse
import re
from pathlib import Path
from typing import Any

_CONFIG_KEY = re.compile(r"[A-Z][A-Z0-9_]*(\.\w+)+|SEED|OUTPUT_DIR")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.partition("="))
    if not old or not new:
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old, new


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


def add_data(parser: argparse.ArgumentParser, positional: bool = False) -> None:
    about = "a folder or label file in any supported format, or a name such as dior_trainval_base1"
    if positional:
        parser.add_argument("data", metavar="DATA", help=about)
    else:
        parser.add_argument("--data", required=True, help=about)
    parser.add_argument("--subset", help="a list or subfolder, such as val, or all")
    parser.add_argument(
        "--images", type=Path, help="where the images are, if apart from the labels"
    )
    add_boxes(parser)
    parser.add_argument(
        "--rename",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="rename one of the data's classes; may be repeated",
    )


def add_boxes(parser: argparse.ArgumentParser) -> None:
    about = "the kind of box (default: the model's or config's, else upright)"
    parser.add_argument("--boxes", choices=["upright", "oriented"], help=about)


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
