"""GeoJSON, GeoPackage, Shapefile and KML: polygons on the ground, in any CRS."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.columns import IMAGE_COLUMNS, class_names, column_key
from fsdet.data.formats.faults import FileFault, listing, within
from fsdet.data.formats.geojson import refuse_broken_features
from fsdet.data.formats.parsing import (
    MAX_JSON_BYTES,
    MAX_SET_BYTES,
    as_text,
    check_size,
    flag,
    numbers,
)
from fsdet.data.formats.shapes import hull, is_upright
from fsdet.data.image_files import is_image
from fsdet.data.records import Problem

if TYPE_CHECKING:
    from fsdet.data.layers import Layer
    from fsdet.data.placing import Placed


class MapLayer(LabelFormat):
    name = "map layer"
    suffixes = (".geojson", ".gpkg", ".shp", ".json", ".kml", ".kmz")
    # A Shapefile starts with the number 9994, whose bytes are two zeros and these.
    signature = re.compile(r""""Feature(Collection)?"|\ASQLite format 3|\A'\n|<(\w+:)?kml\b|\APK""")
    file_per_image = False
    has_columns = has_layers = True
    coverage = "partial"

    def read(self, path: Path) -> list[ImageLabels]:
        from fsdet.data.placing import count_parts, outlines, polygon_rows

        layer = self._read_layer(path)
        ids = [f"feature {number}" for number in layer.ids.tolist()]
        columns = {key: list(map(as_text, cells.tolist())) for key, cells in layer.columns.items()}
        if not (rows := polygon_rows(layer.geometries)):
            has = f"only points, lines or empty shapes ({listing(ids)})" if ids else "no features"
            raise FileFault(f"has {has}; draw a polygon or rectangle around each object")
        others = [ids[row] for row in sorted(set(range(len(ids))) - set(rows))]
        self.report(path, "points, lines and empty shapes are left out", others)

        placed = self._place(path, layer, rows, _pop_image_column(columns), ids)
        rows = sorted(placed)
        parts = zip(rows, count_parts(layer.geometries[rows]), strict=True)
        self.report(
            path, "a shape of several parts is one object", [ids[r] for r, n in parts if n > 1]
        )

        kept = {key: [cells[row] for row in rows] for key, cells in columns.items()}
        names = class_names(path, kept, [ids[row] for row in rows], self.choices)
        images: dict[Path | None, ImageLabels] = {}
        for row, name, drawn in zip(rows, names, outlines(layer.geometries[rows]), strict=True):
            raster, pixels = placed[row]
            labels = images.setdefault(raster, ImageLabels(f"{path.stem}.tif", image=raster))
            with within(ids[row]):
                difficult = "difficult" in columns and flag(columns["difficult"][row])
                if raster is None:
                    labels.unplaced = True
                    labels.add_box(name, hull(drawn), difficult)
                    continue
                annotation = labels.add_outline(name, numbers(pixels), difficult)
            if _follows_axes(drawn):
                annotation["hull_only"] = True
        return list(images.values())

    def _read_layer(self, path: Path) -> "Layer":
        from fsdet.data.formats.kml import KML_SUFFIXES, read_kml
        from fsdet.data.layers import read_layer

        suffix = path.suffix.lower()
        check_size(path.stat().st_size, MAX_JSON_BYTES if suffix == ".gpkg" else MAX_SET_BYTES)
        if suffix in KML_SUFFIXES:
            return read_kml(path, self.choices.layer)
        if suffix in (".geojson", ".json"):
            refuse_broken_features(path)
        return read_layer(path, self.choices.layer)

    def _place(
        self, path: Path, layer: "Layer", rows: list[int], image_names: list[str], ids: list[str]
    ) -> dict[int, "Placed"]:
        from fsdet.data.placing import Placed, place_features

        found = {name: self.images.named(path, name) for name in set(image_names) - {""}}
        named = sorted({image for image in found.values() if image})
        rasters = named or self.images.options(path)
        if not rasters:
            message = "needs the raster that it was drawn on; pass --images"
            self.problems.append(Problem(str(path), message, fatal=True))
            return dict.fromkeys(rows, Placed(None, []))
        if not named and len(files := sorted(filter(is_image, found))) > 1:
            raise FileFault(
                f"its features lie on {listing(files, 3)}, of which none is found; pass --images "
                "the folder that holds them, or remove the column that names them"
            )
        if layer.crs is None:
            self.problems.append(Problem(str(path), "has no CRS, so the raster's is assumed"))
        # A feature that was drawn among the detections names no image, and may lie on any.
        wanted = {row: found[name] for row, name in enumerate(image_names) if name and named}
        placed = place_features(path, layer, rows, rasters, wanted)
        absent = {row for row in rows if row in wanted and wanted[row] is None}
        lost = [ids[row] for row in rows if row not in placed and row not in absent]
        self.report(path, "shapes off the raster are left out", lost)
        images = sorted({image_names[row] for row in absent})
        self.report(path, "shapes on images that are not found are left out", images)
        used = {raster for raster, _ in placed.values()}
        self.spare_images += [raster for raster in rasters if raster not in used]
        return placed


def _pop_image_column(columns: dict[str, list[str]]) -> list[str]:
    """Each feature's image, if a column has them. A `path` may as well be a merged layer's."""
    for key in sorted(IMAGE_COLUMNS, key=lambda key: key != "image"):
        for title, cells in columns.items():
            if column_key(title) == key and (key.startswith("image") or any(map(is_image, cells))):
                return columns.pop(title)
    return []


def _follows_axes(points: list[float]) -> bool:
    """Whether a ring is a rectangle along the layer's own axes, which may not be the raster's."""
    left, top, right, bottom = hull(points)
    return len(points) == 10 and is_upright(points, min(right - left, bottom - top) / 1000)
