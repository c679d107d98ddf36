"""Detections as a GeoJSON or GeoPackage layer, measured on the ground."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from fsdet.data.georeference import WGS84, Georeference, require_georeference
from fsdet.data.layers import layer_names, require_drivers
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.files import atomic_write, refuse_existing

_FORMATS: dict[str, dict[str, Any]] = {
    ".geojson": {"driver": "GeoJSON", "RFC7946": "YES", "COORDINATE_PRECISION": "9"},
    ".gpkg": {"driver": "GPKG", "VERSION": "1.2"},  # older QGIS warns about later ones
}
MAP_SUFFIXES = tuple(_FORMATS)


def place_of(image: str | Path) -> Georeference:
    if not image:
        raise UserError("An array has no map coordinates. Predict from the raster's path.")
    return require_georeference(Path(image), "a map layer")


def on_map(detections: Detections, crs: Any) -> np.ndarray:
    """(N, 4, 2) corners in `crs`."""
    corners = np.empty(detections.polygons.shape)
    for rows, place in _by_image(detections):
        corners[rows] = place.to_map(detections.polygons[rows], crs)
    return corners


def refuse_taken(path: Path, layer: str | None, overwrite: bool) -> None:
    """Refuse an existing output, but for a GeoPackage that is only to gain a named layer."""
    if path.suffix.lower() != ".gpkg":
        if layer:
            raise UserError(f"--layer names a layer of a .gpkg, which {path} is not.")
    elif path.is_file():
        _refuse_open(path)
        taken = [name.lower() for name in layer_names(path)]
        if layer and layer.lower() not in taken:
            return
        if not overwrite:
            raise UserError(
                f"{path} exists. Add a layer with --layer NEW_NAME, or pass --overwrite to "
                f"write the layer {layer or path.stem!r}. Its other layers stay either way."
            )
    refuse_existing(path, overwrite)


def write_layer(
    detections: Detections, path: Path, layer: str | None = None, images: Sequence[Path] = ()
) -> None:
    """A GeoPackage takes the first image's CRS. `images` are all those that were searched."""
    require_drivers(path)
    import pyogrio.raw

    searched = images or detections.images[:1].tolist()
    is_package = path.suffix.lower() == ".gpkg"
    crs = place_of(searched[0]).crs.to_wkt() if is_package and searched else WGS84
    fields = {
        "class": detections.classes.astype(object),
        "score": detections.scores.round(6),
        **dict(zip(("length_m", "width_m", "heading"), _measures(detections), strict=True)),
        "image": detections.images.astype(object),
    }
    shapes = shapely.to_wkb(detections.to_shapely(crs))
    with atomic_write(path) as stream, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft").with_suffix(path.suffix.lower())
        if is_package and path.is_file():
            _refuse_open(path)
            shutil.copyfile(path, draft)
        try:
            pyogrio.raw.write(
                str(draft),
                shapes,
                list(fields.values()),
                list(fields),
                layer=layer or path.stem,
                geometry_type="Polygon",
                crs=crs,
                **_FORMATS[draft.suffix],
            )
        except RuntimeError as error:
            raise UserError(f"Cannot write {path}: {error}") from error
        with draft.open("rb") as written:
            shutil.copyfileobj(written, stream)


def _measures(detections: Detections) -> np.ndarray:
    """(3, N): the long and short side in metres, and the long one's bearing from 0 to 180."""
    measures = np.empty((3, len(detections)))
    for rows, place in _by_image(detections):
        corners = detections.polygons[rows]
        middles = (corners + np.roll(corners, 1, axis=1)) / 2
        one, bearing = place.measure(middles[:, 0], middles[:, 2])
        other, other_bearing = place.measure(middles[:, 1], middles[:, 3])
        heading = np.where(one >= other, bearing, other_bearing).round(1) % 180
        measures[:, rows] = np.maximum(one, other), np.minimum(one, other), heading
    return measures.round(3)


def _by_image(detections: Detections) -> Iterator[tuple[np.ndarray, Georeference]]:
    order = np.argsort(detections.images, kind="stable")
    images, starts = np.unique(detections.images[order], return_index=True)
    return zip(np.split(order, starts[1:]), map(place_of, images.tolist()), strict=False)


def _refuse_open(path: Path) -> None:
    """Edits that wait in SQLite's log would be lost with the file that they belong to."""
    if any(Path(f"{path}-{log}").exists() for log in ("wal", "journal")):
        raise UserError(f"{path} is open in another program. Close it, or choose another file.")
