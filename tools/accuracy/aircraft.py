"""Generated airfields with ten types of aircraft and a long tail, as train, val and test."""

import argparse
import sys
from pathlib import Path

from fsdet.cli import console
from fsdet.data.scenes import generate_fine_grained_scenes
from fsdet.files import refuse_existing


def run(out: Path) -> None:
    refuse_existing(out, overwrite=False)
    generate_fine_grained_scenes(out, train=400, val=150, test=200)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    sys.exit(console.run(lambda: run(parser.parse_args().out), "aircraft"))
