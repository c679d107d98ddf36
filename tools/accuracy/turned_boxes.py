"""Teach an oriented model from turned boxes, and from only their upright hulls, and score both."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from fsdet import Detector
from fsdet.cli import arguments, console
from fsdet.data.loading import load_dataset
from fsdet.data.polygons import box_corners
from fsdet.data.records import Annotation, Dataset
from fsdet.data.shots import draw_shots


def drawn_upright(dataset: Dataset) -> Dataset:
    def hull(item: Annotation) -> Annotation:
        return item | {"polygon": box_corners(item["bbox"]).ravel().tolist(), "hull_only": True}

    records = [r | {"annotations": list(map(hull, r["annotations"]))} for r in dataset.records]
    return replace(dataset, records=records)


def run(args: argparse.Namespace) -> None:
    training = load_dataset(args.data, "train", boxes="oriented")
    rows: dict[str, list[float]] = {"turned": [], "upright": []}
    for seed in range(args.draws):
        shots = draw_shots(training, args.shots, seed)
        for name, labels in zip(rows, (shots, drawn_upright(shots)), strict=True):
            out = args.out / f"{name}_{seed}"
            detector = Detector.learn(
                labels, out, boxes="oriented", options=args.options, resume=True
            )
            rows[name].append(detector.evaluate(args.data, "voc12").ap50 or 0)
    header = ["Boxes", *(f"Draw {seed}" for seed in range(args.draws)), "Mean AP50"]
    print(
        tabulate([[name, *aps, fmean(aps)] for name, aps in rows.items()], header, "github", ".1f")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--shots", type=int, default=10, metavar="K")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    words, options = arguments.split_options(sys.argv[1:])
    parsed = parser.parse_args(words, argparse.Namespace(options=options))
    sys.exit(console.run(lambda: run(parsed), "turned_boxes"))
