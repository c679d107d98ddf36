"""Train or score from a yaml file that names its datasets, as Detectron2's train_net.py does."""

import argparse
from collections.abc import Sequence

from fsdet.cli import arguments, launching


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config-file", required=True, metavar="F", help="a path or shipped name")
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score OUTPUT_DIR/model.pth, or MODEL.WEIGHTS from the command line",
    )
    parser.add_argument("--resume", action="store_true", help="go on with the run in OUTPUT_DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in OUTPUT_DIR")
    arguments.add_workers(parser)
    arguments.add_options(parser)
    parser.add_argument("--opts", action="store_true", help=argparse.SUPPRESS)  # FsDet's habit
    arguments.add_boxes(parser)
    return launching.launch(_run, arguments.parse(parser, argv), "train_net.py")


def _run(args: argparse.Namespace) -> None:
    from fsdet.api.experiment import run_experiment
    from fsdet.report.tables import scores_table

    asked = arguments.given(args, "options boxes eval_only resume overwrite")
    for name, scores in run_experiment(args.config_file, **asked):
        print(f"{name}\n{scores_table(scores)}")
