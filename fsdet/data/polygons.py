"""Boxes and labelled objects as (N, 4, 2) corners, in NumPy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fsdet.data.records import Annotation, BoxKindName


def box_corners(boxes: ArrayLike) -> np.ndarray:
    """Upright boxes (N, 4), as x1, y1, x2, y2, to polygons (N, 4, 2), clockwise on screen."""
    sides = np.asarray(boxes, dtype=float).reshape(-1, 4)
    return sides.take([[0, 1], [2, 1], [2, 3], [0, 3]], axis=1)  # indexing would scatter each row


def object_polygons(objects: Sequence[Annotation], boxes: BoxKindName) -> np.ndarray:
    """Each object's own polygon for oriented boxes, else the corners of its upright box."""
    if boxes == "oriented":
        return np.array([item["polygon"] for item in objects], dtype=float).reshape(-1, 4, 2)
    return box_corners([item["bbox"] for item in objects])
