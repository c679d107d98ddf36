"""Scoring within ground that is fully labelled, where the rest of a scene is not."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from fsdet.data.polygons import object_polygons
from fsdet.data.records import BoxKindName, Dataset, Record
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.image_names import image_positions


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
        records.append(_with_difficult(record, ~_objects_inside(record, area, dataset.boxes)[1]))
        ground = scored_ground(record, area, dataset.boxes)
        rows = np.flatnonzero(images == position)
        kept[rows] = shapely.intersects_xy(ground, centres[rows])
    return detections[kept], replace(dataset, records=records, coverage="complete")


def scored_ground(record: Record, area: shapely.Geometry, boxes: BoxKindName) -> shapely.Geometry:
    """Where the centres of the detections that count lie."""
    polygons, inside = _objects_inside(record, area, boxes)
    return shapely.union_all([area, *shapely.convex_hull(shapely.polygons(polygons[inside]))])


def with_spare_images(dataset: Dataset) -> Dataset:
    """With an empty record for each raster on the map that the labels have nothing on."""
    from fsdet.data.georeference import read_georeference  # which brings Pillow along

    records = [
        Record(image_id=name, file_name=name, width=at.width, height=at.height, annotations=[])
        for name in dataset.spare_images
        if (at := read_georeference(Path(name)))
    ]
    return replace(dataset, records=dataset.records + records, spare_images=())


def _objects_inside(
    record: Record, area: shapely.Geometry, boxes: BoxKindName
) -> tuple[np.ndarray, np.ndarray]:
    """The objects' corners (N, 4, 2), and whether `area` holds each one's centre."""
    polygons = object_polygons(record["annotations"], boxes)
    return polygons, shapely.intersects_xy(area, polygons.mean(axis=1))


def _with_difficult(record: Record, difficult: np.ndarray) -> Record:
    pairs = zip(record["annotations"], difficult, strict=True)
    return record | {
        "annotations": [item | {"difficult": True} if d else item for item, d in pairs]
    }
