"""Checks before and after teaching: can these boxes teach, and did they?"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import shapely

from fsdet.adapt.chips import Box, Chip, Instance, Source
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


def is_found(item: Instance, found: Objects, oriented: bool) -> bool:
    """Whether a detection of its class fits a labelled object, as scoring would have it."""
    polygons = shapely.polygons(found.polygons[found.classes == item.label].cpu().numpy())
    points = shapely.MultiPoint(item.body)
    shape = points.oriented_envelope if oriented else points.envelope
    shared = shapely.area(shapely.intersection(polygons, shape))
    return bool((shared > _FOUND_IOU * (shapely.area(polygons) + shape.area - shared)).any())


def report(
    classes: Sequence[str],
    counts: Sequence[int],
    given: Collection[Box],
    found: Iterable[Box],
    held_out: Collection[Box],
    found_unseen: Iterable[Box],
) -> list[str]:
    """In plain words, how many of the boxes the model finds, and how many a trial found unseen.

    `counts` are the user's labels of each class, of which `given` are those that taught.
    """
    tallies = [
        Counter(box.label for box in boxes) for boxes in (given, found, held_out, found_unseen)
    ]
    lines = []
    for label, name in enumerate(classes):
        total, hits, hidden, unseen = (count[label] for count in tallies)
        line = f"{name}: the model finds {hits:,} of the {total:,} boxes that taught it."
        if left := counts[label] - total:
            line += f" It did not use {left:,} more: copies, blank ones, or too many."
        if hidden:
            line += (
                f" A first trial was taught without {hidden:,} of them, and found {unseen:,} of "
                "those, which is a rough guide to how many other objects it will find."
            )
        else:
            line += " None was held back as a test."
        if hits < 0.7 * total:
            line += " Check that the boxes are tight, and all of one kind of object."
        elif unseen < 0.7 * hidden or total < 10:
            line += " More boxes, on objects that look different, should help."
        lines.append(line)
    return lines


def angle_report(objects: Sequence[Source]) -> list[str]:
    """For an oriented model: where the angles of boxes that were drawn upright came from."""
    upright = [item for _, item in objects if item.box and not item.box.corners]
    if not upright:
        return []
    line = f"{len(upright):,} boxes were drawn upright, and take their angles from the outlines."
    if guessed := sum(item.is_guess for item in upright):
        line += f" No outline was seen in {guessed:,} of them. Draw those as turned boxes."
    return [line]
