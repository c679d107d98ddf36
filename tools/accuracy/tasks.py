"""The default recipe's AP on a folder of tasks, by task and number of boxes.

A task is a folder with `images/` and `val.json`, as COCO. `shots/TASK/K_DRAW.json` holds K boxes.
"""

import argparse
import hashlib
import json
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from tabulate import tabulate
from torch import Tensor, nn

from fsdet import Detector
from fsdet.api.evaluating import score_as_model
from fsdet.cli import arguments, console
from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.dense.encoder import Trunk
from fsdet.dense.sam import Sam
from fsdet.files import atomic_write, write_json
from tools.accuracy import ranking_fit

log = logging.getLogger("fsdet")

_FIGURES = {"precision": "Precision", "recall": "Recall", "f1": "Share of the best F1"}


@contextmanager
def features_kept_in(folder: Path) -> Iterator[None]:
    """Within the block, what the encoder makes of the same pixels is read from `folder`."""

    def kept(forward: Callable[..., list[Tensor]]) -> Callable[..., list[Tensor]]:
        def cached(module: nn.Module, images: Tensor) -> list[Tensor]:
            sample = next(module.parameters()).flatten()[:256]
            digest = hashlib.sha256(f"{images.shape} {sample.dtype} {sample.tolist()}".encode())
            digest.update(images.cpu().contiguous().numpy().data)
            if (path := folder / f"{digest.hexdigest()[:24]}.pth").is_file():
                return torch.load(path, map_location=images.device, weights_only=True)
            features = forward(module, images)
            with atomic_write(path) as stream:
                torch.save(features, stream)
            return features

        return cached

    with ExitStack() as stack:
        for part in (Trunk, Sam):
            stack.enter_context(patch.object(part, "forward", kept(part.forward)))
        yield


def shots_of(data: Path, task: str, shots: int, draw: int) -> Dataset:
    labels, images = data / "shots" / task / f"{shots}_{draw}.json", data / task / "images"
    return load_dataset(labels, "train", images=images, coverage="partial")


def truth_of(task: Path) -> Dataset:
    return load_dataset(task / "val.json", "eval", images=task / "images")


def measure(detector: Detector, truth: Dataset) -> dict[str, float]:
    """In percent: all-point AP50, and how the model's own threshold does."""
    found = detector.detect_dataset(truth)
    own = score_as_model(detector.card, found, truth, "voc12").scores
    (threshold,) = own.best_thresholds.values()
    best = score_as_model(detector.card, found, truth, "voc12", min_score=threshold)
    tallies = own.tally(), best.scores.tally()
    f1, best_f1 = (2 * t.found / (t.objects + t.found + (t.false_alarms or 0)) for t in tallies)
    return {
        "ap": own.ap50 or 0,
        "precision": 100
        * tallies[0].found
        / max(1, tallies[0].found + (tallies[0].false_alarms or 0)),
        "recall": 100 * tallies[0].found / tallies[0].objects,
        "f1": 100 * f1 / max(best_f1, 1e-9),
    }


def run(args: argparse.Namespace) -> None:
    tasks = args.tasks or sorted(path.parent.name for path in args.data.glob("*/val.json"))
    cells = list(product(args.shots, tasks, range(args.draws)))
    results: dict[Any, dict[str, float]] = {}
    samples = []
    with ExitStack() as stack:
        if args.cache:
            stack.enter_context(features_kept_in(args.cache))
        for shots, task, draw in cells:
            path = args.out / f"{task}_{shots}_{draw}.json"
            saved = json.loads(path.read_bytes()) if path.is_file() else {}
            if args.fit or saved.get("options") != args.options:
                labels, truth = shots_of(args.data, task, shots, draw), truth_of(args.data / task)
                with tempfile.TemporaryDirectory() as out:
                    detector = Detector.learn(labels, out, options=args.options)
                saved = {"options": args.options, **measure(detector, truth)}
                write_json(path, saved)
                if args.fit:
                    samples.append(ranking_fit.sample(detector, truth))
            results[shots, task, draw] = saved
            log.warning("%s, %d boxes, draw %d: AP50 %.1f", task, shots, draw, saved["ap"])

    rows = []
    for shots in args.shots:
        aps = [fmean(results[shots, t, draw]["ap"] for draw in range(args.draws)) for t in tasks]
        own = [results[cell] for cell in cells if cell[0] == shots]
        rows.append([shots, *aps, np.mean(aps), *(fmean(r[key] for r in own) for key in _FIGURES)])
    print(tabulate(rows, ["Boxes", *tasks, "Mean AP50", *_FIGURES.values()], "github", ".1f"))
    if args.fit:
        print(json.dumps(ranking_fit.fit(samples), indent=4))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="TASKS")
    parser.add_argument("--out", type=Path, required=True, help="cells found here are not redone")
    parser.add_argument("--tasks", type=arguments.names, metavar="A,B", help="default: all")
    parser.add_argument("--shots", type=int, nargs="+", default=[3, 10, 30], metavar="K")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keeps features between trials")
    parser.add_argument("--fit", action="store_true", help="also fit the ranking's weights anew")
    words, options = arguments.split_options(argv)
    args = parser.parse_args(words, argparse.Namespace(options=options))
    return console.run(lambda: run(args), "tasks")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
