"""Objects that were drawn twice, by hand and so not quite alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from fsdet.data.records import Annotation, Record
from fsdet.data.selection import is_trainable

MIN_IOU = 0.8
_SLANT = 0.618  # of the line along which boxes are sorted, so that rows and columns spread out
_MOST_NEIGHBOURS = 1000  # along that line, which bounds the time on a heap of boxes


def drawn_twice(records: Sequence[Record]) -> dict[str, list[list[Annotation]]]:
    """By image file, the pairs of objects that overlap by `MIN_IOU`, whatever their classes."""
    owned = [
        (owner, item)
        for owner, record in enumerate(records)
        if len(record["annotations"]) > 1 and "unplaced" not in record
        for item in filter(is_trainable, record["annotations"])
    ]
    owners = np.array([owner for owner, _ in owned])
    boxes = np.array([item["bbox"] for _, item in owned], dtype=float).reshape(-1, 4)
    found = defaultdict(list)
    for rows in sorted(map(sorted, _overlapping(owners, boxes))):
        pair = [owned[row][1] for row in rows]
        if _polygons_overlap(pair):
            found[records[owners[rows[0]]]["file_name"]].append(pair)
    return found


def _overlapping(owners: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each box with the first later one of its owner that it overlaps. Few pairs are compared."""
    places = boxes[:, 0] + _SLANT * boxes[:, 1]
    order = np.lexsort((places, owners))
    owners, boxes, places = owners[order], boxes[order], places[order]
    sides = boxes[:, 2:] - boxes[:, :2]
    areas = sides.prod(axis=1)
    reach = places + (1 / MIN_IOU - 1) * (sides[:, 0] + _SLANT * sides[:, 1])
    rows = np.arange(len(boxes))
    for step in range(1, _MOST_NEIGHBOURS):
        rows = rows[rows + step < len(boxes)]
        rows = rows[(owners[rows + step] == owners[rows]) & (places[rows + step] <= reach[rows])]
        if not len(rows):
            return
        first, second = boxes[rows], boxes[rows + step]
        common = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
        shared = common.clip(min=0).prod(axis=1)
        alike = shared >= MIN_IOU * (areas[rows] + areas[rows + step] - shared)
        yield from zip(order[rows[alike]].tolist(), order[rows[alike] + step].tolist(), strict=True)
        rows = rows[~alike]


def _polygons_overlap(pair: list[Annotation]) -> bool:
    """Long objects that lie side by side on a diagonal share their hulls, and nothing else."""
    if any("polygon" not in item or "hull_only" in item for item in pair):
        return True
    import shapely

    corners = np.reshape([item["polygon"] for item in pair], (2, 4, 2))
    first, second = shapely.convex_hull(shapely.multipoints(corners))
    return first.intersection(second).area >= MIN_IOU * first.union(second).area
