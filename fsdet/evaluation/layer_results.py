"""Detections from a map layer, back in the pixels of the images that they lie on."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from fsdet.data.formats.faults import FileFault, listing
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
    if not len(layer.ids):
        return Detections.from_rows([])
    found, named = _in_map_coordinates(layer), None
    if all(found.images) and (in_data := names_a_record(found, dataset.records)).any():
        if others := sorted(set(found.images[~in_data].tolist())):
            log.warning("Not scored, for lack of labels: %s.", listing(others, 5))
        found = found[in_data]
        named = image_positions(found, dataset.records, dataset.source)
    parts = []
    for position, record in enumerate(dataset.records):
        part = found if named is None else found[named == position]
        if not len(part):
            continue
        place = require_georeference(Path(record["file_name"]), f"scoring {path}")
        pixels = place.to_pixels(shapely.multipoints(part.polygons), layer.crs)
        polygons = shapely.get_coordinates(pixels).reshape(-1, 4, 2)
        part = replace(part, images=np.full(len(part), record["image_id"]), polygons=polygons)
        centres = polygons.mean(axis=1)
        on_image = ((centres >= 0) & (centres <= (place.width, place.height))).all(axis=1)
        parts.append(part[on_image] if named is None else part)
    detections = Detections.concatenate(parts)
    if not len(detections):
        raise UserError(f"No feature of {path} lies on an image of {dataset.source}.")
    return detections


def _in_map_coordinates(layer: Layer) -> Detections:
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
        _corners(layer.geometries),
    )


def _is_empty(cells: np.ndarray) -> np.ndarray:
    return np.array([cell in (None, "") or cell != cell for cell in cells.tolist()])  # or NaN


def _corners(shapes: np.ndarray) -> np.ndarray:
    """(N, 4, 2). A shape that was edited into other than four corners gives its rectangle."""
    edited = shapely.get_num_coordinates(shapes) != 5
    shapes = shapes.copy()
    shapes[edited] = shapely.oriented_envelope(shapes[edited])
    return shapely.get_coordinates(shapes).reshape(-1, 5, 2)[:, :4]
