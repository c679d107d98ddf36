"""How large to show each class to the network, worked out from its boxes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fsdet.data.georeference import read_georeference
from fsdet.data.records import Dataset
from fsdet.data.selection import is_trainable
from fsdet.data.zooms import Zoom, scales_for

# As multiples of the wanted size: the largest median box that is left as it is, the largest that
# shares a smaller class's scale, and the least that is worth enlarging more than twice for.
_LARGEST, _LARGEST_SHARED, _SMALLEST = 1.8, 2.2, 0.7
_MOST_ENLARGED = 4.0  # time grows with its square, and there is no more detail to find
_LEAST_SCALE = 2**-6
_MARGIN = 1.25  # of the tiles' overlap over the longest box, since a longer object may come


def choose_zooms(
    dataset: Dataset, classes: Sequence[str], size: float, scale: float | None
) -> dict[str, Zoom]:
    """Each class's zoom: `scale` if given, else one that brings its median box near `size` px.

    Classes of like size get one scale, and so share a pass over a scene.
    """
    paths = [
        Path(record["file_name"])
        for record in dataset.records
        if any(item["name"] in classes for item in record["annotations"])
    ]
    # Scales are stated for a typical image. With map coordinates, the others follow from it.
    places = [read_georeference(path) for path in paths]
    metres = sorted(place.metres for place in places if place)
    typical = metres[len(metres) // 2] if len(metres) == len(paths) else 0.0
    sides = {name: _sides(dataset, name, Zoom(1.0, typical)) for name in classes}
    medians = {name: float(np.median(np.sqrt(sides[name].prod(axis=1)))) for name in classes}

    zooms, shared = {}, math.inf
    for name in sorted(classes, key=medians.__getitem__):
        if medians[name] * shared > _LARGEST_SHARED * size:
            shared = _suited(medians[name] / size)
        own = scale or shared
        zooms[name] = Zoom(own, typical / own, math.ceil(_MARGIN * own * sides[name].max()))
    return {name: zooms[name] for name in classes}


def _sides(dataset: Dataset, name: str, zoom: Zoom) -> np.ndarray:
    """(N, 2): the width and height of a class's boxes under `zoom`."""
    sides = []
    for record in dataset.records:
        own = [a["bbox"] for a in record["annotations"] if a["name"] == name and is_trainable(a)]
        if own:
            boxes = np.clip(own, 0, [record["width"] or np.inf, record["height"] or np.inf] * 2)
            sides.append(
                (boxes[:, 2:] - boxes[:, :2]) * scales_for(zoom, Path(record["file_name"]))
            )
    return np.concatenate(sides)


def _suited(median: float) -> float:
    """The scale for a median box of that multiple of the wanted size: a power of the root of 2."""
    scale = min(1 / median, max(2, _SMALLEST / median)) if median < 1 else min(1, _LARGEST / median)
    return float(np.clip(2 ** (round(2 * math.log2(scale)) / 2), _LEAST_SCALE, _MOST_ENLARGED))
