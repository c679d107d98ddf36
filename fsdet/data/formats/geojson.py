"""The features of a GeoJSON file that GDAL would drop, or read in part, without a word."""

from pathlib import Path
from typing import Any

from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.formats.json_files import read_json

_WITHOUT_AREA = ("point", "multipoint", "linestring", "multilinestring")


def refuse_broken_features(path: Path) -> None:
    content = read_json(path, strict=False)
    features = content.get("features") if isinstance(content, dict) else None
    if not isinstance(features, list):
        return
    if broken := [number for number, item in enumerate(features) if not _is_feature(item)]:
        raise FileFault(
            f"features that cannot be read, counted from 0: {listing(broken)}; mend or remove "
            'them. Each needs "type": "Feature", and a polygon needs rings of three or more [x, y]'
        )


def _is_feature(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("type") != "Feature":
        return False
    return item.get("geometry") is None or _is_geometry(item["geometry"])


def _is_geometry(shape: Any) -> bool:
    if not isinstance(shape, dict):
        return False
    kind, coordinates = str(shape.get("type")).lower(), shape.get("coordinates")
    if kind == "geometrycollection":
        parts = shape.get("geometries")
        return isinstance(parts, list) and all(map(_is_geometry, parts))
    if kind not in ("polygon", "multipolygon"):
        return kind in _WITHOUT_AREA
    polygons = [coordinates] if kind == "polygon" else coordinates
    return isinstance(polygons, list) and all(
        isinstance(rings, list) and all(map(_is_ring, rings)) for rings in polygons
    )


def _is_ring(ring: Any) -> bool:
    return isinstance(ring, list) and len(ring) not in (1, 2) and all(map(_is_point, ring))


def _is_point(point: Any) -> bool:
    return (
        isinstance(point, list)
        and len(point) > 1
        and all(type(value) in (int, float) and abs(value) < 1e15 for value in point)
    )
