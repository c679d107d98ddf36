"""Detections as JSON: the list that `fsdet predict` writes, and COCO's."""

import json
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.json_files import read_json
from fsdet.data.formats.parsing import as_text, numbers
from fsdet.data.polygons import box_corners
from fsdet.data.records import Dataset
from fsdet.evaluation.batches import Batches, number_table
from fsdet.evaluation.columns import numbered
from fsdet.evaluation.detections import Detections

Items = list[dict[str, Any]]

_TAKEN = object()
_EXPECTED = (
    "expected image, class, score and a polygon of four [x, y], "
    "or COCO's image_id, category_id, score and a bbox of four numbers"
)


def json_text(detections: Detections) -> str:
    lines = []
    for image, name, score, corners in detections.rows():
        polygon = list(zip(corners[::2], corners[1::2], strict=True))
        item = {"image": image, "class": name, "score": score, "polygon": polygon}
        lines.append(json.dumps(item, ensure_ascii=False))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def read_json_results(path: Path, dataset: Dataset) -> Detections:
    """Detections become columns as they are parsed: a million would take 1 GB as dicts."""
    batches, positions = Batches(partial(_convert, ids=_CocoIds(dataset)), "detection"), count(1)

    def take(item: dict[str, Any]) -> object:
        if "score" in item and _is_placed(item):
            batches.add(next(positions), item)
            return _TAKEN
        return item

    items = read_json(path, take)
    if not isinstance(items, list):
        raise FileFault("expected a list of detections, as `fsdet predict` and COCO tools write")
    for position, item in enumerate(items, 1):
        if item is not _TAKEN:
            raise FileFault(f"detection {position}: {_EXPECTED}")
    if len(detections := batches.finish()) > len(items):
        raise FileFault("a detection holds another; list each on its own")
    return detections


def _is_placed(item: dict[str, Any]) -> bool:
    return ("image_id" in item or "image" in item) and ("bbox" in item or "polygon" in item)


class _CocoIds:
    """What the ids in COCO results stand for, whether written 7, 7.0 or "7"."""

    def __init__(self, dataset: Dataset) -> None:
        self._images = {str(r["coco_id"]): r["image_id"] for r in dataset.records if "coco_id" in r}
        self._classes = {str(number): name for number, name in dataset.category_ids.items()}

    def image(self, key: str) -> str:
        if self._images and key not in self._images:
            raise FileFault(f"the data has no image_id {key}; check --data and --subset")
        return self._images.get(key, key)

    def category(self, key: str) -> str:
        if not self._classes:
            raise FileFault("COCO results number their classes; give --data the COCO labels")
        if key not in self._classes:
            raise FileFault(f"the data has no category_id {key}, only {', '.join(self._classes)}")
        return self._classes[key]


def _convert(items: Items, ids: _CocoIds) -> Detections:
    try:
        return _from_coco(items, ids) if "category_id" in items[0] else _from_own(items)
    except (KeyError, TypeError, ValueError) as error:
        raise FileFault(_EXPECTED) from error


def _from_coco(items: Items, ids: _CocoIds) -> Detections:
    classes, images = (
        _names(items, "category_id", ids.category),
        _names(items, "image_id", ids.image),
    )
    boxes = number_table([item["bbox"] for item in items], 4)
    boxes[:, 2:] += boxes[:, :2]
    return Detections.from_columns(images, classes, _scores(items), box_corners(boxes))


def _from_own(items: Items) -> Detections:
    polygons = [item["polygon"] for item in items]
    if set(map(len, polygons)) != {4}:
        raise FileFault(_EXPECTED)
    corners = number_table([point for polygon in polygons for point in polygon], 2)
    images, classes = _names(items, "image"), _names(items, "class", as_text)
    return Detections.from_columns(images, classes, _scores(items), corners)


def _scores(items: Items) -> list[float]:
    return numbers([item["score"] for item in items])


def _names(items: Items, key: str, look_up: Callable[[str], str] = str) -> np.ndarray:
    """(N,) str. Each distinct value is looked up once."""
    values, positions = numbered([item[key] for item in items])
    texts = [value if isinstance(value, str) else as_text(value) for value in values]
    return np.array(list(map(look_up, texts)))[positions]
