"""`inspect` on labels without images, against peers that only read and count them."""

import json
from collections.abc import Iterator

from tools.benchmark.commands.bench import Bench
from tools.benchmark.commands.labels import CLASSES, draw_labels, write_coco, write_voc
from tools.benchmark.processes import fsdet, last_number, peer
from tools.benchmark.rows import Row

_SMALL, _DIOR = 100, 23_463  # images


def inspect_coco(bench: Bench) -> Iterator[Row]:
    for count in map(bench.scaled, (_SMALL, _DIOR)):
        path = write_coco(bench.new_folder() / "labels.json", draw_labels(count))
        yield from bench.rows(
            fsdet("`inspect`", "inspect", path, "--json", result=_objects),
            peer("pycocotools", "coco_count", "pycocotools.coco", path, result=last_number),
            peer(
                "faster-coco-eval",
                *("coco_count", "faster_coco_eval", path),
                result=last_number,
                package="faster_coco_eval",
            ),
            on=f"COCO labels of {count:,} images",
            limit=5 if count == _DIOR else None,
        )


def inspect_voc(bench: Bench) -> Iterator[Row]:
    for count in map(bench.scaled, (_SMALL, _DIOR)):
        folder = write_voc(bench.new_folder(), draw_labels(count))
        yield from bench.rows(
            fsdet("`inspect`", "inspect", folder, "--json", result=_objects),
            peer("Detectron2", "voc_count", folder, "trainval", *CLASSES, result=last_number),
            on=f"VOC labels of {count:,} images",
            limit=5 if count == _DIOR else None,
        )


def _objects(printed: str) -> float:
    return json.loads(printed)["objects"]
