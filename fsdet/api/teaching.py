"""What `adapt` decides from the labels: which classes to teach, and how large to show them."""

import logging
import math
from collections.abc import Collection
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode

from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.surgery import new_classes
from fsdet.data.georeference import read_georeference
from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts, is_trainable
from fsdet.data.zooms import Zoom, scale_for
from fsdet.errors import UserError
from fsdet.inference.planning import MAX_SCALE, MIN_SCALE

log = logging.getLogger(__name__)

# Sides of the median box, in the model's pixels: those that suit, and what others are brought to.
_SMALLEST, _ENLARGED, _REDUCED, _LARGEST = 20, 32, 160, 256
_MOST_ENLARGED = 4.0  # time grows with its square, and there is no more detail to find
_MARGIN = 1.25  # of the overlap over the longest box, since a longer object may come


def classes_to_teach(base: ModelFile, shots: Dataset) -> tuple[str, ...]:
    """The new classes, and each known one that has as many labels now as it was learnt from.

    If that leaves none, the labels can only be meant to improve the classes that most are of.
    """
    learnt, counts = {class_key(name): n for name, n in base.counts.items()}, class_counts(shots)
    new = new_classes(base, shots.classes)
    taught = [n for n, count in counts.items() if n in new or 0 < learnt[class_key(n)] <= count]
    return tuple(taught or (n for n, count in counts.items() if 2 * count >= max(counts.values())))


def choose_zoom(
    cfg: CfgNode, shots: Dataset, classes: Collection[str], usual: Zoom, scale: float | None
) -> Zoom:
    """`scale` if given; else `usual`, unless that leaves the boxes of `classes` a poor size."""
    if scale is not None and not MIN_SCALE <= scale <= MAX_SCALE:
        raise UserError(f"--scale is {scale:g}, and must be from {MIN_SCALE:g} to {MAX_SCALE:g}.")
    if scale is None and (not cfg.INPUT.AUTO_ZOOM or cfg.INPUT.MIN_SIZE_TEST):
        return usual
    sides = {
        Path(record["file_name"]): np.array(boxes)[:, 2:] - np.array(boxes)[:, :2]
        for record in shots.records
        if (
            boxes := [
                a["bbox"] for a in record["annotations"] if a["name"] in classes and is_trainable(a)
            ]
        )
    }
    places = {path: read_georeference(path) for path in sides}
    metres = {path: place.metres for path, place in places.items() if place}
    # Scales are stated for a typical image. With map coordinates, the others follow from it.
    typical = (
        sorted(metres, key=metres.__getitem__)[len(metres) // 2]
        if len(metres) == len(sides)
        else None
    )
    shown = np.concatenate(
        [
            boxes * (metres[path] / metres[typical] if typical else 1)
            for path, boxes in sides.items()
        ]
    )
    median = float(np.median(np.sqrt(shown.prod(axis=1))))
    if scale is None:
        scale = _suited(scale_for(usual, typical), median)
    zoom = Zoom(
        scale, metres[typical] / scale if typical else 0.0, math.ceil(_MARGIN * scale * shown.max())
    )
    ground = f", at {zoom.metres:.3g} m a pixel" if zoom.metres else ""
    log.info("Scale: %.3g, so a typical box is %.0f px across%s", scale, median * scale, ground)
    return zoom


def _suited(scale: float, side: float) -> float:
    if _SMALLEST <= side * scale <= _LARGEST:
        return scale
    wanted = (_ENLARGED if side * scale < _SMALLEST else _REDUCED) / side
    # Powers of the square root of 2, so that classes of like size share a pass over a scene.
    return float(np.clip(2 ** (round(2 * math.log2(wanted)) / 2), MIN_SCALE, _MOST_ENLARGED))
