"""Whether detections and labels state their objects' angles. Where both do, IoU is of polygons."""

import numpy as np

from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections, hulls

_SLACK = 0.5  # pixels; rounding, or a trip through map coordinates, moves an upright box's corners


def detections_have_angles(detections: Detections) -> bool:
    """Whether any corner lies away from the corners of its detection's upright hull."""
    sides = hulls(detections.polygons).reshape(-1, 1, 2, 2)  # low and high, of x and y
    gaps = np.abs(detections.polygons[:, :, None] - sides).min(axis=2)
    return bool((gaps > _SLACK).any())


def labels_have_angles(dataset: Dataset) -> bool:
    objects = (item for record in dataset.records for item in record["annotations"])
    return dataset.boxes == "oriented" and not all(item.get("hull_only") for item in objects)
