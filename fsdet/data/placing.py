"""Which raster each feature of a map layer lies on, and where."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.georeference import (
    Georeference,
    read_georeference,
    reproject,
    require_georeference,
)
from fsdet.data.layers import Layer
from fsdet.data.pairing import ambiguity


class Placed(NamedTuple):
    raster: Path | None
    outline: list[float]  # x1, y1, ... xn, yn in its pixels


def polygon_rows(geometries: np.ndarray) -> list[int]:
    """The positions of the shapes that cover some ground."""
    rows = np.flatnonzero((shapely.get_dimensions(geometries) == 2) & _is_finite(geometries))
    # By the hull, since a polygon drawn as a bow tie may have a signed area of 0.
    return rows[shapely.area(shapely.convex_hull(geometries[rows])) > 0].tolist()


def count_parts(geometries: np.ndarray) -> list[int]:
    return shapely.get_num_geometries(geometries).tolist()


def outlines(geometries: np.ndarray) -> list[list[float]]:
    """Each shape's points, as x1, y1, ... xn, yn."""
    values = shapely.get_coordinates(geometries).ravel().tolist()
    ends = (2 * shapely.get_num_coordinates(geometries)).cumsum().tolist()
    return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def place_features(
    path: Path,
    layer: Layer,
    rows: list[int],
    rasters: Sequence[Path],
    wanted: Mapping[int, Path | None],
) -> dict[int, Placed]:
    """Put each of the layer's `rows` on the raster that shows most of it, if any shows it.

    So the tiles of a mosaic share one layer out. `wanted` holds some rows to one raster, or none.
    """
    places = _georeferences(path, rasters)
    placed: dict[int, Placed] = {}
    shares: dict[int, float] = {}
    rivals: set[Path | None] = set()
    for raster, position, share, outline in _overlaps(layer.geometries[rows], layer.crs, places):
        row = rows[position]
        if wanted.get(row, raster) != raster:
            continue
        # Tiles that only meet cannot both show over half; a margin allows for rounding.
        if min(share, shares.get(row, 0)) > 0.6:
            rivals |= {raster, placed[row].raster}
        if share > shares.get(row, 0):
            placed[row], shares[row] = Placed(raster, outline), share
    if rivals:
        raise ambiguity(path, [raster for raster in places if raster in rivals])
    if not placed:
        x, y = shapely.get_coordinates(layer.geometries[rows[0]])[0]
        crs = layer.crs.name if layer.crs else "no stated CRS"
        raise FileFault(
            f"no shape lies on {listing(list(places), 3)}; feature {layer.ids[rows[0]]} is at "
            f"({x:.9g}, {y:.9g}) in {crs}, so check the layer's CRS and --images"
        )
    return placed


def map_to_pixels(raster: Path, shapes: list[list[float]]) -> list[list[float]]:
    """Shapes, as x1, y1, ... in the raster's own CRS, in its pixels; none if it has no CRS."""
    if not (place := read_georeference(raster)):
        return []
    points = [shapely.multipoints(np.reshape(shape, (-1, 2))) for shape in shapes]
    return outlines(place.to_pixels(np.array(points)))


def _georeferences(path: Path, rasters: Sequence[Path]) -> dict[Path, Georeference]:
    places = {raster: place for raster in rasters if (place := read_georeference(raster))}
    return places or {rasters[0]: require_georeference(rasters[0], f"the layer {path}")}


def _overlaps(
    geometries: np.ndarray, crs: Any, places: Mapping[Path, Georeference]
) -> Iterator[tuple[Path, int, float, list[float]]]:
    """For each raster and shape on it: the shape's position, share on it, and outline."""
    trees: dict[Any, shapely.STRtree] = {}
    for raster, place in places.items():
        if place.crs not in trees:
            trees[place.crs] = shapely.STRtree(_reprojected(geometries, crs, place.crs))
        tree, size = trees[place.crs], (place.width, place.height)
        near = tree.query(place.footprint)
        pixels = place.to_pixels(tree.geometries[near])
        hulls = shapely.bounds(pixels).reshape(-1, 2, 2)
        whole, shown = (np.ptp(box, axis=1).prod(axis=1) for box in (hulls, hulls.clip(0, size)))
        shares = np.divide(shown, whole, out=np.zeros_like(whole), where=whole > 0)
        for found in zip(near.tolist(), shares.tolist(), outlines(pixels), strict=True):
            yield raster, *found


def _reprojected(geometries: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """None for a shape that has no place in `target`."""
    from pyproj.exceptions import ProjError

    if source is None:
        return geometries
    try:
        moved = shapely.transform(geometries, lambda points: reproject(points, source, target))
    except ProjError as error:
        raise FileFault(f"its CRS, {source.name}, cannot be turned into the raster's") from error
    moved[~_is_finite(moved)] = None
    return moved


def _is_finite(geometries: np.ndarray) -> np.ndarray:
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    return ~np.isin(np.arange(len(geometries)), owners[~(np.abs(points) < 1e15).all(axis=1)])
