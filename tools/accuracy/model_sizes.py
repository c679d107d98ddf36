"""The parameters and GFLOPs of each config's model, without data or training."""

import argparse
import sys

from tabulate import tabulate

from fsdet.api.complexity import complexity
from fsdet.api.configuring import training_config
from fsdet.checkpoint.model_file import set_classes
from fsdet.cli import console


def run(args: argparse.Namespace) -> None:
    # Unequal counts, so that there is a tail for CBC to work on.
    counts = {f"class{number}": 1 + number for number in range(args.classes)}
    rows = []
    for name in args.configs:
        set_classes(cfg := training_config(name, []), counts, ())
        rows.append([name, *complexity(cfg, args.side, args.proposals)])
    print(tabulate(rows, ["Config", "Parameters, M", "GFLOPs"], floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", metavar="CONFIG")
    parser.add_argument("--classes", type=int, default=20)
    parser.add_argument("--side", type=int, default=800, metavar="PIXELS")
    parser.add_argument("--proposals", type=int, default=1000)
    sys.exit(console.run(lambda: run(parser.parse_args()), "model_sizes"))
