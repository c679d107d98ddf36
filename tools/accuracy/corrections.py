"""The tutorial on a fully labelled scene: teach from a few boxes, correct once, and teach again."""

import argparse
import random
import sys
from pathlib import Path

import numpy as np
import shapely
from tabulate import tabulate

from fsdet import Detector, Labels
from fsdet.cli import arguments, console
from fsdet.data.loading import load_dataset
from fsdet.data.polygons import object_polygons

NAME = "object"
_GIVEN, _ADDED = 10, 10  # boxes drawn at first, and misses added in correcting
_RIGHT, _EMPTY = 0.5, 0.1  # a find is right above the first IoU, and on empty ground below the next


def overlaps(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N, M) IoU of (N, 4, 2) and (M, 4, 2) corners."""
    rows, columns = shapely.polygons(found)[:, None], shapely.polygons(truth)
    shared = shapely.area(shapely.intersection(rows, columns))
    return shared / (shapely.area(rows) + shapely.area(columns) - shared)


def right_finds(iou: np.ndarray) -> dict[int, int]:
    """The row that found each object, by its column. Rows are by falling score."""
    right: dict[int, int] = {}
    for row in np.flatnonzero(iou.max(axis=1) > _RIGHT).tolist():
        right.setdefault(int(iou[row].argmax()), row)
    return right


def corrected(
    found: np.ndarray, truth: np.ndarray, given: set[int]
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Each labelled object's corners by its row in `truth`, and the corners of background.

    The right finds and the first boxes stay, and some misses are added.
    """
    iou = overlaps(found, truth)
    right = right_finds(iou)
    missed = sorted(set(range(len(truth))) - given - right.keys())
    drawn = [*sorted(given), *random.Random(0).sample(missed, min(_ADDED, len(missed)))]
    boxes = {row: truth[row] for row in drawn} | {row: found[by] for row, by in right.items()}
    return boxes, found[iou.max(axis=1) < _EMPTY]


def run(args: argparse.Namespace) -> None:
    dataset = load_dataset(args.labels, "eval", images=args.scene, class_name=NAME)
    truth = object_polygons(dataset.records[0]["annotations"], "upright")
    first = random.Random(0).sample(range(len(truth)), min(_GIVEN, len(truth)))
    boxes, background, rows = {row: truth[row] for row in first}, truth[:0], []
    for turn in ("drawn", "corrected"):
        names = [NAME] * len(boxes) + ["background"] * len(background)
        labels = Labels(args.scene, np.array([*boxes.values(), *background]), names)
        detector = Detector.learn(labels, args.out / turn, coverage="partial", options=args.options)
        finds = detector.predict(args.scene, classes=[NAME])
        found = finds.polygons[np.argsort(-finds.scores)]
        right = right_finds(overlaps(found, truth))
        others = f"{len(right.keys() - boxes.keys())} of {len(truth) - len(boxes)}"
        rows.append([turn, len(boxes), len(background), others, len(found) - len(right)])
        boxes, background = corrected(found, truth, set(boxes))
    print(tabulate(rows, ["Labels", "Boxes", "Background", "Other objects found", "Wrong"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("labels", type=Path, help="of every object in it, taken as one class")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    words, options = arguments.split_options(sys.argv[1:])
    parsed = parser.parse_args(words, argparse.Namespace(options=options))
    sys.exit(console.run(lambda: run(parsed), "corrections"))
