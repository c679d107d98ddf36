"""Scoring within ground that is fully labelled, where the rest of a scene is not."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from fsdet.data.polygons import object_polygons
from fsdet.data.records import Dataset, Record
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.pairing import image_positions


def within_areas(
    detections: Detections, dataset: Dataset, areas: Mapping[str, shapely.Geometry]
) -> tuple[Detections, Dataset]:
    """What lies in `areas`, which are in pixels by image id, as completely labelled data.

    An object belongs to the side that its centre is on. One outside becomes difficult, and one
    inside takes its own ground along, so that an edge through an object causes no mistake.
    """
    images = image_positions(detections, dataset.records, dataset.source)
    centres = detections.polygons.mean(axis=1)
    kept, records = np.zeros(len(detections), dtype=bool), []
    for position, record in enumerate(dataset.records):
        if (area := areas.get(record["image_id"])) is None:
            continue
        objects = record["annotations"]
        polygons = object_polygons(objects, dataset.boxes)
        inside = shapely.intersects_xy(area, polygons.mean(axis=1))
        records.append(_with_difficult(record, ~inside))
        ground = shapely.union_all([area, *shapely.convex_hull(shapely.polygons(polygons[inside]))])
        rows = np.flatnonzero(images == position)
        kept[rows] = shapely.intersects_xy(ground, centres[rows])
    return detections[kept], replace(dataset, records=records, coverage="complete")


def _with_difficult(record: Record, difficult: np.ndarray) -> Record:
    pairs = zip(record["annotations"], difficult, strict=True)
    return record | {
        "annotations": [item | {"difficult": True} if d else item for item, d in pairs]
    }
