"""Checks before and after teaching: can these boxes teach, and did they?"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import shapely

from fsdet.adapt.chips import Box, Chip, Instance
from fsdet.data.records import Dataset
from fsdet.data.selection import is_trainable
from fsdet.dense.detector import Objects
from fsdet.errors import UserError

_LEAST_SIDE = 2.0  # pixels, of a box's longer side
_MOST_RATIO = 20.0  # between the sides of a class's largest and smallest boxes
_FOUND_IOU = 0.5


def check_labels(dataset: Dataset, classes: Sequence[str]) -> None:
    """Stop at boxes that no model could be taught from."""
    for name in classes:
        sides = sorted(
            max(item["bbox"][2] - item["bbox"][0], item["bbox"][3] - item["bbox"][1])
            for record in dataset.records
            for item in record["annotations"]
            if item["name"] == name and is_trainable(item)
        )
        if (median := sides[len(sides) // 2]) < _LEAST_SIDE:
            raise UserError(
                f"{dataset.source}: most boxes of {name} are about {median:.1g} px across, which "
                "is too small to learn from. Use sharper imagery, or check the boxes' coordinates."
            )
        low, high = np.quantile(sides, [0.25, 0.75], method="nearest")
        if high > _MOST_RATIO * low:
            raise UserError(
                f"{dataset.source}: the boxes of {name} are from {sides[0]:.0f} to {sides[-1]:.0f} "
                "px across, and one scale cannot serve them all. Give the small and the large "
                "ones a class each, or mend the boxes that are wrong."
            )


def is_blank(chip: Chip, item: Instance) -> bool:
    """Whether the box and its rim are of one colour, as ground without data is."""
    left, top, right, bottom = np.add(item.hull, (-2, -2, 3, 3)).clip(min=0).astype(int)
    pixels = chip.pixels[top:bottom, left:right].reshape(-1, 3)
    return bool((pixels == pixels[:1]).all())


def score_of(item: Instance, found: Objects) -> float:
    """The best score among the detections that fit a labelled object; 0 if there is none."""
    polygons = shapely.polygons(found.polygons.cpu().numpy())
    if item.box and item.box.corners:
        shape = shapely.MultiPoint(item.body).convex_hull
    else:  # an upright box says only where the object's hull is
        shape = shapely.box(*item.hull)
        hulls = shapely.envelope(polygons)
        polygons = hulls if (found.polygons[:, 0, 1] == found.polygons[:, 1, 1]).all() else polygons
        shape = shape if polygons is hulls else shapely.MultiPoint(item.body).oriented_envelope
    shared = shapely.area(shapely.intersection(polygons, shape))
    fits = shared > _FOUND_IOU * (shapely.area(polygons) + shape.area - shared)
    fits &= found.classes.cpu().numpy() == item.label
    return float(found.scores.cpu().numpy()[fits].max(initial=0))


def report(
    classes: Sequence[str],
    given: Collection[Box],
    found: Iterable[Box],
    held_out: Collection[Box],
    found_unseen: Iterable[Box],
) -> list[str]:
    """In plain words, how many of the boxes the model finds, and how many a trial found unseen."""
    counts = [
        Counter(box.label for box in boxes) for boxes in (given, found, held_out, found_unseen)
    ]
    lines = []
    for label, name in enumerate(classes):
        total, hits, hidden, unseen = (count[label] for count in counts)
        line = f"{name}: the model finds {hits:,} of the {total:,} boxes that taught it."
        if hidden:
            line += (
                f" A first trial was taught without {hidden:,} of them, and found {unseen:,} of "
                "those, which is a rough guide to how many other objects it will find."
            )
        else:
            line += " That is too few to hold some back as a test."
        if hits < 0.7 * total:
            line += " Check that the boxes are tight, and all of one kind of object."
        elif unseen < 0.7 * hidden or not hidden:
            line += " More boxes, on objects that look different, should help."
        lines.append(line)
    return lines
