"""Teach a detector new classes from a few boxes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, reading
from fsdet.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="M", help="a model to add to (default: a new one)"
    )
    add_data(parser)
    parser.add_argument(
        "--shots", type=int, metavar="K", help="objects a class (default: every label)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--seed", type=int, metavar="S", help="which shots are drawn (default: 0)")
    source.add_argument(
        "--shot-list", type=Path, metavar="DIR", help="published lists, or a run's shots.json"
    )
    arguments.add_scale(parser, "to suit the boxes")
    about = "known classes to replace, even from fewer labels than taught them"
    parser.add_argument("--relearn", type=arguments.names, default=[], metavar="A,B", help=about)
    arguments.add_bands(parser)
    arguments.add_stretch(parser)
    arguments.add_run(parser, "best (the default), hald, tfa_cos, tfa_fc")


def run(args: Namespace) -> None:
    if args.seed is not None and args.shots is None:
        raise UserError("--seed draws shots, so needs --shots. The training seed is the key SEED.")

    from fsdet.api.adapting import adapt_to
    from fsdet.checkpoint.model_file import ModelFile

    base = ModelFile.load(args.model) if args.model else None
    asked = arguments.given(args, "shots shot_list subset scale relearn bands stretch")
    asked |= arguments.given(args, "config_file options")
    asked |= arguments.rerun(args) | reading(args)
    print(adapt_to(base, args.data, args.out, args.boxes, seed=args.seed or 0, **asked).name)
