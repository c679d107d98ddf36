"""Time the scoring of oriented detections that all lie on objects, which is the worst case."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fsdet.data.loading import load_dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.results import write_results
from fsdet.evaluation.scoring import score

_OBJECTS_AN_IMAGE, _DETECTIONS_AN_OBJECT, _CLASSES = 100, 10, 15


def _corners(boxes: np.ndarray) -> np.ndarray:
    x, y, width, height, radians = boxes.T[..., None]
    offsets = width * np.array([-1, 1, 1, -1]) + 1j * height * np.array([-1, -1, 1, 1])
    points = x + 1j * y + offsets / 2 * np.exp(1j * radians)
    return np.stack([points.real, points.imag], axis=2)


def generate(count: int, labels: Path) -> Detections:
    """Write DOTA labels into `labels`, and return `count` noisy copies of their objects."""
    rng, objects = np.random.default_rng(0), count // _DETECTIONS_AN_OBJECT
    boxes = rng.uniform([50, 50, 30, 15, 0], [950, 950, 80, 30, np.pi], (objects, 5))
    images = np.char.add("P", (np.arange(objects) // _OBJECTS_AN_IMAGE).astype(str))
    classes = np.char.add("class", rng.integers(_CLASSES, size=objects).astype(str))
    lines = np.column_stack([_corners(boxes).reshape(-1, 8).round(1), classes, ["0"] * objects])
    labels.mkdir()
    for start in range(0, objects, _OBJECTS_AN_IMAGE):
        np.savetxt(labels / f"{images[start]}.txt", lines[start : start + _OBJECTS_AN_IMAGE], "%s")
    rows = np.arange(objects).repeat(_DETECTIONS_AN_OBJECT)
    noisy = boxes[rows] + rng.normal(0, [1.5, 1.5, 2, 1, 0.05], (len(rows), 5))
    return Detections(images[rows], classes[rows], rng.random(len(rows)), _corners(noisy))


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        labels, results = Path(folder, "labelTxt"), Path(folder, "found.json")
        detections = generate(count, labels)
        dataset = load_dataset(labels, "eval", boxes="oriented")
        write_results(detections, results)
        command = [sys.executable, "-m", "fsdet", "eval", "--boxes", "oriented"]
        command += ["--predictions", str(results), "--data", str(labels)]
        jobs = {
            "score, voc07": lambda: score(detections, dataset, thresholds=0.5),
            "score, coco": lambda: score(detections, dataset, metric="coco", thresholds=0.5),
            "fsdet eval --predictions": lambda: subprocess.run(
                command, check=True, capture_output=True
            ),
        }
        for name, job in jobs.items():
            wall, cpu = time.perf_counter(), sum(os.times()[:4])
            job()
            wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
            print(f"{name}: {wall:.1f} s ({cpu:.1f} s of CPU) for {len(detections):,} detections")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.scoring", description=__doc__)
    parser.add_argument("--detections", type=int, default=1_000_000)
    main(parser.parse_args().detections)
