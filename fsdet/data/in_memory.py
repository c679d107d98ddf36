"""A `Dataset` from boxes that a program holds in arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fsdet.data.formats.base import ImageLabels
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import as_text, numbers
from fsdet.data.formats.shapes import is_outside, is_speck
from fsdet.data.gathering import keep_box_kind
from fsdet.data.image_files import read_size
from fsdet.data.label_checks import check_dataset
from fsdet.data.records import BoxKindName, Coverage, Dataset
from fsdet.data.selection import is_degenerate
from fsdet.data.spelling import set_background_apart, unify_spellings
from fsdet.errors import UserError


def dataset_from_boxes(
    image: str | Path,
    shapes: ArrayLike,
    names: str | Sequence[str],
    *,
    boxes: BoxKindName = "upright",
    coverage: Coverage = "complete",
) -> Dataset:
    """The labels of one image file.

    Args:
        image: The image's path.
        shapes: Upright boxes (N, 4) as x1, y1, x2, y2, or corners (N, 4, 2), in pixels.
        names: Each box's class, or one class for all. `background` marks what is no object.
        boxes: The kind of box that the model has.
        coverage: "partial" where the image holds more of these objects than were given.
    """
    image = Path(image).expanduser()
    try:
        labels = _labels(shapes, names)
        labels.width, labels.height = size = read_size(image)
        for item in labels.annotations:
            if is_outside(item["bbox"], *size) or is_speck(item["bbox"]):
                raise FileFault(
                    f"box {item['id']} is outside its {size[0]}x{size[1]} pixels, or smaller than "
                    "one; give the boxes in this image's pixels"
                )
    except FileFault as fault:
        raise UserError(f"{image}: {fault}.") from fault
    records = [labels.to_record(image)]
    keep_box_kind(records, boxes)
    dataset = Dataset(f"{image} (given boxes)", records, (), boxes, coverage=coverage)
    return check_dataset(set_background_apart(unify_spellings(dataset, str(image))))


def _labels(shapes: ArrayLike, names: str | Sequence[str]) -> ImageLabels:
    try:
        array = np.asarray(shapes, dtype=float)
    except (TypeError, ValueError) as error:
        raise FileFault(f"its boxes are not an array of numbers ({error})") from error
    if array.shape[1:] not in ((4,), (4, 2)) and array.shape != (0,):
        raise FileFault(f"its boxes must have the shape (N, 4) or (N, 4, 2), not {array.shape}")
    names = [names] * len(array) if isinstance(names, str) else names
    if len(names) != len(array):
        raise FileFault(f"{len(array)} boxes need as many names, not {len(names)}")
    labels = ImageLabels()
    add = labels.add_box if array.ndim == 2 else labels.add_outline
    for position, (name, shape) in enumerate(zip(names, array, strict=True)):
        if is_degenerate(add(as_text(name), numbers(shape.ravel().tolist()))):
            raise FileFault(f"box {position} has no area; an upright box is x1, y1, x2, y2")
    return labels
