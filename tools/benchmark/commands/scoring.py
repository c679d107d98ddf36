"""`eval` by COCO's metric, of a file of detections and of a model."""

import json
from collections.abc import Iterator
from itertools import cycle, islice

from fsdet import Detector
from fsdet.data.scenes import BASE_CLASSES
from tools.benchmark.commands.bench import Bench
from tools.benchmark.commands.labels import Labelled, draw_labels, write_coco, write_coco_results
from tools.benchmark.processes import api, fsdet, last_number, peer
from tools.benchmark.rows import Row

_COCO = ("--metric", "coco", "--json")
_DETECTIONS_AN_IMAGE = 100


def eval_predictions(bench: Bench) -> Iterator[Row]:
    for count in map(bench.scaled, (100, 10_000)):
        folder, images = bench.new_folder(), draw_labels(count)
        labels = write_coco(folder / "labels.json", images)
        found = write_coco_results(bench.new_folder() / "found.json", images, _DETECTIONS_AN_IMAGE)
        words = ["eval", "--predictions", found, "--data", labels, *_COCO]
        peers = [
            peer(
                *(name, "coco_score", name, labels, found),
                result=last_number,
                package=package,
                tolerance=1e-4,
            )
            for name, package in {"pycocotools": "", "faster-coco-eval": "faster_coco_eval"}.items()
        ]
        detections = count * _DETECTIONS_AN_IMAGE
        yield from bench.rows(
            fsdet("`eval --predictions`", *words, result=_average_precision),
            *peers,
            on=f"{detections:,} COCO results",
            limit=10 if detections == 1_000_000 else None,
        )


def eval_model(bench: Bench) -> Iterator[Row]:
    """The labels are every second detection: on true ones, seeded weights all agree on AP 0."""
    detector, labelled = Detector.load(bench.model, ["MODEL.DEVICE", "cpu"]), []
    for path in bench.paths[: bench.scaled(10)]:
        found = detector.predict(path)
        boxes = found.polygons[::2, ::2].reshape(-1, 4).tolist()
        objects = list(zip(found.classes[::2].tolist(), boxes, strict=True))
        labelled.append(Labelled(str(path), objects))
    for count in map(bench.scaled, (10, 150)):
        labels, images = bench.coco(list(islice(cycle(labelled), count)), BASE_CLASSES)
        words = ["eval", "--model", bench.model, "--data", labels, "--images", images, *_COCO]
        yield from bench.rows(
            fsdet("`eval --model`", *words, result=_average_precision),
            api("evaluate", bench.model, labels, images, result=last_number),
            *bench.detectors("--score", labels, "--images", images, result=last_number),
            on=f"{count} images",
        )


def _average_precision(printed: str) -> float:
    return json.loads(printed)["AP"]
