"""Count a scene's objects at half, the same and twice its pixel size, with one model."""

import argparse
import sys
import tempfile
from pathlib import Path

from affine import Affine
from tabulate import tabulate

from fsdet import Detector, Labels
from fsdet.cli import arguments, console
from fsdet.data.imagery import read_image
from fsdet.data.transforms import resize
from tools.accuracy.map_scenes import ORIGIN, write_geotiff
from tools.accuracy.tasks import shots_of, truth_of

_FACTORS = (1, 2, 0.5)  # of the number of pixels each way


def as_scene(image: str, factor: float, folder: Path) -> Path:
    """The image as a GeoTIFF of the same ground, at a metre a pixel before `factor`."""
    pixels, path = read_image(Path(image)), folder / f"{factor}" / f"{Path(image).stem}.tif"
    size = round(pixels.shape[1] * factor), round(pixels.shape[0] * factor)
    grid = Affine(1 / factor, 0, ORIGIN[0], 0, -1 / factor, ORIGIN[1])
    write_geotiff(path, resize(pixels, size), grid)
    return path


def counts(data: Path, task: str, folder: Path, options: list[str]) -> list[int]:
    labels = [
        Labels(as_scene(r["file_name"], 1, folder), [a["bbox"] for a in r["annotations"]], "object")
        for r in shots_of(data, task, 10, 0).records
    ]
    detector = Detector.learn(labels, folder / "run", coverage="partial", options=options)
    truth = truth_of(data / task)
    scenes = [[as_scene(r["file_name"], f, folder) for r in truth.records] for f in _FACTORS]
    found = [sum(len(detector.predict(scene)) for scene in own) for own in scenes]
    return [sum(len(record["annotations"]) for record in truth.records), *found]


def run(args: argparse.Namespace) -> None:
    rows = []
    for task in args.tasks:
        with tempfile.TemporaryDirectory() as folder:
            rows.append([task, *counts(args.data, task, Path(folder), args.options)])
    header = ["Task", "Objects", "Found", "At half the pixel size", "At twice"]
    print(tabulate(rows, header, "github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="TASKS")
    parser.add_argument("--tasks", type=arguments.names, required=True, metavar="A,B")
    words, options = arguments.split_options(sys.argv[1:])
    parsed = parser.parse_args(words, argparse.Namespace(options=options))
    sys.exit(console.run(lambda: run(parsed), "resampling"))
