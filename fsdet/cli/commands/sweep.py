"""Run methods x splits x shots x seeds, and make their tables."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from fsdet.cli import arguments, console
from fsdet.cli.data_arguments import add_data, reading
from fsdet.errors import UserError

if TYPE_CHECKING:
    from fsdet.api.sweep.request import Recipe, Sweep


_AS_GIVEN = "splits novel shots shot_list seeds options subset test_subset test_data boxes metric"


def add_arguments(parser: ArgumentParser) -> None:
    def add_list(flag: str, kind: type, metavar: str, about: str) -> None:
        parser.add_argument(
            flag, type=kind, nargs="+", action="extend", default=[], metavar=metavar, help=about
        )

    about = "a paper's table or figure, such as hald-table2; other flags then depart from it"
    parser.add_argument("--paper", metavar="NAME", help=about)
    add_list("--model", Path, "M", "the base model of each split; `best` needs none")
    about = "how to train the base models; without --shots, what every cell's config starts from"
    parser.add_argument("--base-config", metavar="F", help=about)
    add_data(parser, required=False)
    parser.add_argument("--test-subset", help="what to score on (default: test, else val)")
    parser.add_argument("--test-data", metavar="DATA", help="where that is, if not in --data")
    about = "the methods: a path or shipped name, or in quotes, NAME=CONFIG KEY VALUE ..."
    add_list("--config-file", str, "F", about)
    add_list("--splits", int, "N", "a benchmark's splits")
    parser.add_argument(
        "--novel",
        type=arguments.names,
        action="append",
        default=[],
        metavar="A,B",
        help="a split's novel classes; repeat it for more splits",
    )
    add_list("--shots", int, "K", "objects a class (default: every label)")
    parser.add_argument("--shot-list", type=Path, metavar="DIR", help="published lists")
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="runs (default: 5)")
    add_list("--vary", str, "KEY=a,b", "run every method at each of these values")
    arguments.add_metric(parser)
    parser.add_argument("--jobs", type=int, metavar="N", help="workers (default: 1; on Slurm, 8)")
    parser.add_argument(
        "--slurm",
        type=_sbatch_option,
        nargs="*",
        metavar="OPTION=VALUE",
        help="run as Slurm arrays, with sbatch's options, such as partition=gpu gres=gpu:1",
    )
    parser.add_argument("--keep-models", action="store_true", help="write each cell's model.pth")
    about = "the folder for cells and tables; the same command goes on where it stopped"
    arguments.add_output(parser, about, required=True, metavar="DIR")
    arguments.add_options(parser)


def run(args: Namespace) -> None:
    sweep = _request(args)
    if not args.paper:
        sweep.check()

    from fsdet.api.sweep.running import run_sweep
    from fsdet.api.sweep.workers import Workers

    slurm = None if args.slurm is None else dict(args.slurm)
    jobs = args.jobs if args.jobs is not None else 1 if slurm is None else 8
    workers = Workers(jobs, slurm, console.keep_freed_memory)
    how = arguments.given(args, "keep_models overwrite")
    if args.paper:
        from fsdet.api.sweep.reproducing import reproduce

        parts = reproduce(args.paper, sweep, args.out, workers, **how)
    else:
        parts = [run_sweep(sweep, args.out, workers, **how)]
    print((args.out / (args.paper or "") / "tables.md").read_text(encoding="utf-8"), end="")
    if failed := [cell for part in parts for cell in part.failed]:
        count = f"{len(failed)} of {sum(len(part.cells) for part in parts)}"
        raise UserError(f"{count} cells failed. The same command tries those again.")


def _request(args: Namespace) -> "Sweep":
    from fsdet.api.sweep.request import Sweep

    vary = dict(map(_values, args.vary))
    if len(vary) < len(args.vary):
        raise UserError("--vary names a key twice. Give all of its values at once.")
    return Sweep(
        data=args.data or "",
        methods=list(map(_recipe, args.config_file)),
        models=args.model,
        base=_recipe(args.base_config) if args.base_config else None,
        vary=vary,
        reading=reading(args),
        **arguments.given(args, _AS_GIVEN),
    )


def _recipe(text: str) -> "Recipe":
    """`[NAME=][CONFIG] [KEY VALUE ...]`"""
    from fsdet.api.sweep.request import Recipe

    if Path(text).is_file():
        return Recipe(text)
    name, _, rest = text.partition("=") if "=" in text else ("", "", text)
    words, options = arguments.split_options(rest.split())
    if len(options) % 2 or arguments.split_options([name.strip()])[1]:
        raise UserError(f"{text!r} is not NAME=CONFIG KEY VALUE ..., with a space after each key.")
    return Recipe(" ".join(words) or None, tuple(options), name.strip())


def _values(text: str) -> tuple[str, list[str]]:
    key, _, values = text.partition("=")
    choices = [value.strip() for value in re.split(r",(?![^(\[]*[)\]])", values)]
    if not key or not all(choices):
        raise UserError(f"--vary takes KEY=a,b, as in MODEL.AMECC.MARGIN=0.1,0.2; not {text!r}.")
    return key, choices


def _sbatch_option(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"([a-z][a-z_-]*)=(.+)", text)):
        raise ArgumentTypeError(f"{text!r} is not OPTION=VALUE, such as partition=gpu")
    return match[1].replace("-", "_"), match[2]
