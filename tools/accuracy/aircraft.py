"""Generated airfields with ten types of aircraft and a long tail, as train, val and test."""

import argparse
import sys
from pathlib import Path

from fsdet.cli import console
from fsdet.data.scenes import generate_fine_grained_scenes
from fsdet.files import refuse_existing


def run(out: Path, scenes: list[int]) -> None:
    refuse_existing(out, overwrite=False)
    train, val, test = scenes
    generate_fine_grained_scenes(out, train=train, val=val, test=test)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--scenes", type=int, nargs=3, default=[400, 150, 200], metavar=("TRAIN", "VAL", "TEST")
    )
    sys.exit(console.run(lambda: run(**vars(parser.parse_args())), "aircraft"))
