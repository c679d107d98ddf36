"""Whole commands from a base model to an adapted one, each timed from a cold start and scored."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

from fsdet.api.detector import Detector
from fsdet.cli import console
from tools.benchmark.processes import Program

_STOCK, _OURS = "tools.benchmark.stock_hald", "fsdet adapt"


def run(args: argparse.Namespace) -> None:
    runs = {f"Detectron2, hald {keys}": (_STOCK, keys) for keys in args.stock}
    runs |= {f"fsdet, best {keys}": (_OURS, keys) for keys in args.best}
    shots = ["--model", args.model, "--data", args.data, "--subset", "train", "--shots", "10"]
    rows = []
    for name, (program, options) in runs.items():
        with tempfile.TemporaryDirectory() as out:
            words = ["-m", *program.split(), *shots, "--seed", "0", "--out", out, *options.split()]
            seconds = Program(name, words).run().seconds
            scores = Detector.load(Path(out, "model.pth")).evaluate(
                args.data, subset=args.test_subset
            )
        alarms = scores.tally("novel").false_alarms_per_image
        rows.append([name, seconds, scores.base_ap50, scores.novel_ap50, alarms])
        logging.getLogger("fsdet").info("%s", rows[-1])
    header = ["Ten shots", "Seconds", "Base AP50", "Novel AP50", "Novel false alarms an image"]
    print(tabulate(rows, header, "github", floatfmt=("", ".1f", ".1f", ".1f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, metavar="M")
    parser.add_argument("--data", required=True, help="a folder with a `train` subset")
    parser.add_argument("--test-subset", default="val")
    for flag, method in (("--stock", "Detectron2's `hald`"), ("--best", "`best`")):
        about = f"KEY VALUE pairs, in quotes, for each run of {method} (default: one, with none)"
        parser.add_argument(flag, nargs="+", default=[""], metavar="KEYS", help=about)
    sys.exit(console.run(lambda: run(parser.parse_args()), "adapting"))
