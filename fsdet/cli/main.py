"""The `fsdet` command line. It imports nothing heavy, so that `--help` is instant."""

import argparse
import atexit
import gc
from collections.abc import Sequence
from importlib import import_module

from fsdet import __version__
from fsdet.cli import arguments, launching

_COMMANDS = (
    "demo",
    "inspect",
    "train",
    "adapt",
    "eval",
    "predict",
    "sweep",
    "import_",
    "export",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fsdet", description="Teach an overhead-image detector new classes from a few boxes."
    )
    parser.add_argument("--version", action="version", version=f"fsdet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = import_module(f"fsdet.cli.commands.{name}")
        about = module.__doc__
        command = commands.add_parser(name.rstrip("_"), help=about, description=about)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = arguments.parse(build_parser(), argv)
    if not getattr(args, "imports", None):  # a user's objects may have files to close
        atexit.register(gc.freeze)  # else Python searches all of PyTorch for garbage as it exits
    return launching.launch(args.run, args, f"fsdet {args.command}")
