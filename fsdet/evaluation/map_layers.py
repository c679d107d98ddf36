"""Detections as a GeoJSON or GeoPackage layer, measured on the ground."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from fsdet.data.georeference import WGS84, Georeference, require_georeference
from fsdet.data.layers import list_layers, load_pyogrio, read_layer
from fsdet.data.records import BoxKindName
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.files import atomic_write, refuse_existing

_FORMATS: dict[str, dict[str, Any]] = {
    ".geojson": {"driver": "GeoJSON", "RFC7946": "YES", "COORDINATE_PRECISION": "9"},
    ".gpkg": {"driver": "GPKG", "VERSION": "1.2"},  # older QGIS warns about later ones
}
MAP_SUFFIXES = tuple(_FORMATS)


def place_of(image: str | Path, crs: Any = None) -> Georeference:
    if not image:
        raise UserError("An array has no map coordinates. Predict from the raster's path.")
    return require_georeference(Path(image), "the map layer", crs)


def layer_crs(path: Path, images: Sequence[str | Path]) -> Any:
    """WGS 84 for GeoJSON, and the first image's for a GeoPackage. Every image must fit it."""
    crs = place_of(images[0]).crs if _is_package(path) and images else WGS84
    if unfit := next((one for one in images if not place_of(one).converts_to(crs)), None):
        cure = "Give it a layer of its own" if _is_package(path) else "Write a .gpkg instead"
        raise UserError(
            f"{unfit} is in {place_of(unfit).crs.name}, which cannot be converted to "
            f"{getattr(crs, 'name', 'WGS 84')}, the CRS of {path}. {cure}."
        )
    return crs


def on_map(detections: Detections, crs: Any) -> np.ndarray:
    """(N, 4, 2) corners in `crs`."""
    corners = np.empty(detections.polygons.shape)
    for rows, place in _by_image(detections, crs):
        corners[rows] = place.to_map(detections.polygons[rows], crs)
    return corners


def refuse_taken(path: Path, layer: str | None, overwrite: bool) -> None:
    """Refuse an existing output, but for a GeoPackage that is only to gain a named layer.

    `overwrite` replaces detections, and never a layer that a person drew or added to.
    """
    if layer and not _is_package(path):
        raise UserError(f"--layer names a layer of a .gpkg, which {path} is not.")
    taken = _replaced_layer(path, layer)
    if not _is_package(path) or not path.is_file():
        refuse_existing(path, overwrite)
    elif taken and not overwrite:
        raise UserError(
            f"{path} exists, with the layer {taken!r}. Add another with --layer NEW_NAME, or pass "
            "--overwrite to replace it, with any corrections that were made to it."
        )
    elif not (layer or overwrite):
        raise UserError(f"{path} exists. Add a layer to it with --layer NEW_NAME.")


def _replaced_layer(path: Path, layer: str | None) -> str | None:
    """The layer of detections that writing would replace, if any. Any other is refused."""
    if path.suffix.lower() not in MAP_SUFFIXES or not path.is_file():
        return None
    if _is_package(path):
        _refuse_open(path)
        layers, wanted = list_layers(path), (layer or path.stem).lower()
        if (name := next((name for name in layers if name.lower() == wanted), None)) is None:
            return None
        what, cure = f"The layer {name!r} of {path}", "Add a layer with --layer NEW_NAME"
        if not layers[name]:
            raise UserError(f"{what} is a table, and is never replaced. {cure}.")
    else:
        name, what, cure = None, str(path), "Choose another file"
    try:
        old = read_layer(path, name)
    except UserError:  # damaged, so nothing can be lost with it
        return name
    scores = old.columns.get("score", np.full(len(old.ids), None)).tolist()
    if drawn := sum(score is None or score != score for score in scores):  # or NaN
        raise UserError(
            f"{what} has features that no model found ({drawn} without a score), and is never "
            f"replaced. {cure}."
        )
    return old.name


def _is_package(path: Path) -> bool:
    return path.suffix.lower() == ".gpkg"


def write_layer(
    detections: Detections,
    path: Path,
    layer: str | None = None,
    images: Sequence[Path] = (),
    boxes: BoxKindName | None = None,
) -> None:
    """`images` are all those that were searched. Only oriented `boxes` have a heading.

    Without `boxes`, they are oriented if any of them is turned.
    """
    pyogrio = load_pyogrio()
    crs = layer_crs(path, images or list(dict.fromkeys(detections.images.tolist())))
    length, width, heading = _measures(detections)
    is_oriented = boxes == "oriented" if boxes else _has_turned_boxes(detections)
    fields = {
        "class": detections.classes.astype(object),
        "score": detections.scores.round(6),
        "length_m": length,
        "width_m": width,
        **({"heading": heading} if is_oriented else {}),
        "image": detections.images.astype(object),
    }
    shapes = shapely.to_wkb(detections.to_shapely(crs))
    replaced = _replaced_layer(path, layer)  # again, since a long run leaves time to draw
    with atomic_write(path) as stream, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft").with_suffix(path.suffix.lower())
        if _is_package(path) and path.is_file():
            shutil.copyfile(path, draft)
        try:
            pyogrio.raw.write(
                str(draft),
                shapes,
                list(fields.values()),
                list(fields),
                layer=(_is_package(path) and replaced) or layer or path.stem,
                geometry_type="Polygon",
                crs=crs if isinstance(crs, str) else crs.to_wkt(),
                **_FORMATS[draft.suffix],
            )
        except RuntimeError as error:
            raise UserError(f"Cannot write {path}: {error}") from error
        with draft.open("rb") as written:
            shutil.copyfileobj(written, stream)


def _has_turned_boxes(detections: Detections) -> bool:
    sides = np.abs(detections.polygons - np.roll(detections.polygons, 1, axis=1))
    return bool((sides.min(axis=2) > 1e-6).any())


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


def _by_image(detections: Detections, crs: Any = None) -> Iterator[tuple[np.ndarray, Georeference]]:
    order = np.argsort(detections.images, kind="stable")
    images, starts = np.unique(detections.images[order], return_index=True)
    places = (place_of(image, crs) for image in images.tolist())
    return zip(np.split(order, starts[1:]), places, strict=False)


def _refuse_open(path: Path) -> None:
    """Edits that wait in SQLite's log would be lost with the file that they belong to."""
    if any(Path(f"{path}-{log}").exists() for log in ("wal", "journal")):
        raise UserError(f"{path} is open in another program. Close it, or choose another file.")
