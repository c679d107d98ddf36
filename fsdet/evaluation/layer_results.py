"""Detections from a map layer, back in the pixels of the images that they lie on."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.formats.geojson import refuse_broken_features
from fsdet.data.formats.parsing import numbers
from fsdet.data.georeference import require_georeference
from fsdet.data.layers import Layer, read_layer
from fsdet.data.records import Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.image_names import image_positions, names_a_record

log = logging.getLogger(__name__)


def read_layer_results(path: Path, dataset: Dataset, layer_name: str | None = None) -> Detections:
    """A feature is on the image that its `image` field names, else on any under its centre.

    A layer that names none of the data's images is of the same ground in other files.
    """
    layer = read_layer(path, layer_name, flag="--predictions-layer")
    if path.suffix.lower() == ".geojson":
        refuse_broken_features(path)
    if not len(layer.ids):
        return Detections.from_rows([])
    found, shapes, named = _without_corners(layer), layer.geometries, None
    if all(found.images) and (in_data := names_a_record(found, dataset.records)).any():
        if others := sorted(set(found.images[~in_data].tolist())):
            log.warning("Not scored, for lack of labels: %s.", listing(others, 5))
        found, shapes = found[in_data], shapes[in_data]
        named = image_positions(found, dataset.records, dataset.source)
    parts = []
    for position, record in enumerate(dataset.records):
        rows = np.arange(len(found)) if named is None else np.flatnonzero(named == position)
        if not len(rows):
            continue
        place = require_georeference(Path(record["file_name"]), f"the layer {path}", layer.crs)
        polygons = _corners(place.to_pixels(shapes[rows], layer.crs), place.aspect)
        part = replace(
            found[rows], images=np.full(len(rows), record["image_id"]), polygons=polygons
        )
        centres = polygons.mean(axis=1)
        on_image = ((centres >= 0) & (centres <= (place.width, place.height))).all(axis=1)
        parts.append(part[on_image] if named is None else part)
    detections = Detections.concatenate(parts)
    if not len(detections):
        raise UserError(f"No feature of {path} lies on an image of {dataset.source}.")
    return detections


def _without_corners(layer: Layer) -> Detections:
    columns = {name.lower(): values for name, values in layer.columns.items()}
    if not {"class", "score"} <= columns.keys():
        has = ", ".join(layer.columns) or "none"
        raise FileFault(f"a layer of detections has the fields class and score; this has {has}")
    faults = {
        "is not a polygon": ~(shapely.area(layer.geometries) > 0),
        "has no class": _is_empty(columns["class"]),
        "has no score": _is_empty(columns["score"]),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise FileFault(f"feature {layer.ids[rows.argmax()]} {fault}")
    images = columns.get("image", np.full(len(layer.ids), ""))
    return Detections.from_columns(
        np.where(_is_empty(images), "", images.astype(str)),
        columns["class"],
        numbers(columns["score"].tolist()),
        np.zeros((len(layer.ids), 4, 2)),
    )


def _is_empty(cells: np.ndarray) -> np.ndarray:
    return np.array([cell in (None, "") or cell != cell for cell in cells.tolist()])  # or NaN


def _corners(shapes: np.ndarray, aspect: float) -> np.ndarray:
    """(N, 4, 2), of shapes in pixels that are `aspect` times as wide as high on the ground.

    One that was edited, or cut at the antimeridian, gives its rectangle on the ground.
    """
    corners = np.full((len(shapes), 4, 2), np.inf)
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    is_placed = ~np.isin(np.arange(len(shapes)), owners[~np.isfinite(points).all(axis=1)])
    edited = is_placed & (shapely.get_num_coordinates(shapes) != 5)
    squared = shapely.transform(shapes[edited], lambda points: points * (aspect, 1))
    shapes = shapes.copy()
    shapes[edited] = shapely.transform(
        shapely.oriented_envelope(squared), lambda points: points / (aspect, 1)
    )
    corners[is_placed] = shapely.get_coordinates(shapes[is_placed]).reshape(-1, 5, 2)[:, :4]
    return corners
