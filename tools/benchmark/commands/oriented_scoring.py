"""Scoring oriented detections that all lie on objects, which is the worst case."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fsdet.data.loading import load_dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.results import write_results
from fsdet.evaluation.scoring import score
from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import fsdet
from tools.benchmark.rows import Row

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


def eval_oriented(bench: Bench) -> Iterator[Row]:
    folder = bench.new_folder()
    labels, results = folder / "labelTxt", folder / "found.json"
    write_results(detections := generate(bench.scaled(1_000_000), labels), results)
    words = ["eval", "--boxes", "oriented", "--predictions", results, "--data", labels]
    on = f"{len(detections):,} oriented detections"
    yield from bench.rows(fsdet("`eval --predictions`", *words), on=on, limit=10)

    dataset, start = load_dataset(labels, "eval", boxes="oriented"), time.perf_counter()
    score(detections, dataset, thresholds=0.5)
    yield Row(f"`score` alone, {on}", None, None, time.perf_counter() - start)
