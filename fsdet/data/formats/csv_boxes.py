"""CSV: a row an object, with columns that are found by name."""

import re
from collections import defaultdict
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.columns import IMAGE_COLUMNS, class_names, column_key
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.parsing import flag, numbers
from fsdet.data.formats.shapes import (
    hull,
    is_outside,
    is_speck,
    refuse_radians,
    turned_corners,
    upright_corners,
)
from fsdet.data.formats.tables import read_table

_CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_TURNED = ("cx", "cy", "width", "height", "angle")
_CENTRED = ("cx", "cy", "width", "height")
_SIZED = ("xmin", "ymin", "width", "height")
_WKT = ("geometry",)
# The first that fits is taken, since `width` and `height` beside two corners are the image's.
_LAYOUTS = (_CORNERS, ("xmin", "ymin", "xmax", "ymax"), _CORNERS[:4], _TURNED, _CENTRED, _SIZED)
_EXPECTED = "xmin, ymin, xmax, ymax; or x1, y1, ... x4, y4; or cx, cy, width, height; or geometry"
_MAX_ON_A_MAP = 1e9

_ALIASES = {"left": "xmin", "top": "ymin", "right": "xmax", "bottom": "ymax"}
_ALIASES |= {"xcenter": "cx", "ycenter": "cy", "centerx": "cx", "centery": "cy"}
_ALIASES |= {"w": "width", "h": "height", "rotation": "angle", "theta": "angle"}
_ALIASES |= {"wkt": "geometry", "geom": "geometry", "polygonwktpix": "geometry"}
_ALIASES |= {"imagewidth": "imgwidth", "imageheight": "imgheight", "subset": "split"}


class CsvBoxes(LabelFormat):
    name = "CSV"
    suffixes = (".csv", ".tsv")
    signature = re.compile(
        r"\b(y[_ ]?min|y_?1|top|cy|y[_ ]?center|center[_ ]?y|POLYGON[ Z]*\()(\b|\()", re.IGNORECASE
    )
    file_per_image = False
    has_columns = True

    def read(self, path: Path) -> list[ImageLabels]:
        header, table = read_table(path, lambda cells: bool(_layout(_keys(cells))), _EXPECTED)
        keys, rows = _keys(header), dict(table)
        layout = _layout(keys)
        _check_columns(keys, layout)
        box_columns = [keys.index(key) for key in layout]
        image_column = next((keys.index(key) for key in IMAGE_COLUMNS if key in keys), None)

        images: dict[str, ImageLabels] = {}
        boxes: dict[int, tuple[ImageLabels, list[float]]] = {}
        for line, cells in rows.items():
            with within(f"line {line}"):
                name = "" if image_column is None else cells[image_column]
                if name not in images:
                    images[name] = self._image(path, name, has_column=image_column is not None)
                    images[name].subset = cells[keys.index("split")] if "split" in keys else ""
                if values := _values([cells[column] for column in box_columns], layout):
                    boxes[line] = images[name], values
        _check_units([values for _, values in boxes.values()], layout)
        lines_by_image = defaultdict(list)
        for line, (labels, _) in boxes.items():
            lines_by_image[id(labels)].append(line)
        shapes = {line: _points(layout, values) for line, (_, values) in boxes.items()}
        on_map: set[int] = set()
        for lines in lines_by_image.values():
            labels, drawn = boxes[lines[0]][0], [shapes[line] for line in lines]
            if placed := _from_map(labels, drawn):
                shapes |= zip(lines, placed, strict=True)
                on_map.update(lines)
            elif "width" not in layout:
                _take_stated_size(labels, keys, [rows[line] for line in lines], drawn)

        others = {
            title: [rows[line][column] for line in boxes]
            for column, title in enumerate(header)
            if title and column not in (*box_columns, image_column)
        }
        names = class_names(path, others, [f"line {line}" for line in boxes], self.choices)
        for name, (line, (labels, _)) in zip(names, boxes.items(), strict=True):
            with within(f"line {line}"):
                difficult = "difficult" in keys and flag(rows[line][keys.index("difficult")])
                _add_object(labels, name, layout, numbers(shapes[line]), difficult, line in on_map)
        return list(images.values())

    def _image(self, path: Path, name: str, has_column: bool) -> ImageLabels:
        if name:
            return self.measured(path, name)
        if has_column:
            raise FileFault("the image's name is empty")
        image = self.images.only(path)
        return self.measured(path, image=image) if image else ImageLabels(f"{path.stem}.jpg")


def _keys(header: list[str]) -> list[str]:
    return [_ALIASES.get(key, key) for key in map(column_key, header)]


def _layout(keys: list[str]) -> tuple[str, ...]:
    return next((layout for layout in (*_LAYOUTS, _WKT) if set(layout) <= set(keys)), ())


def _check_columns(keys: list[str], layout: tuple[str, ...]) -> None:
    if twice := [key for key in (*layout, *IMAGE_COLUMNS, "class") if keys.count(key) > 1]:
        raise FileFault(f"two columns stand for {twice[0]}; remove one")
    if layout == _CORNERS[:4] and set(_CORNERS[4:]) & set(keys):
        raise FileFault(f"four corners need all of the columns {', '.join(_CORNERS)}")
    if "angle" in keys and layout not in (_CORNERS, _TURNED, _WKT):
        raise FileFault("an angle needs the columns cx, cy, width and height beside it")


def _check_units(boxes: list[list[float]], layout: tuple[str, ...]) -> None:
    if boxes and all(abs(value) <= 1 for box in boxes for value in box[:4]):
        raise FileFault("coordinates must be pixels, not fractions of the image's size")
    if layout == _TURNED:
        refuse_radians([box[4] for box in boxes], "give the corners as x1, y1, ... x4, y4")


def _values(texts: list[str], layout: tuple[str, ...]) -> list[float]:
    """A row's numbers; none for an image without objects."""
    if not any(texts):
        return []
    if layout != _WKT:
        return numbers(texts, _MAX_ON_A_MAP)
    import numpy as np
    import shapely

    with np.errstate(all="ignore"):  # `numbers` names what is not finite
        shape = shapely.from_wkt(texts[0], on_invalid="ignore")
    if shape is None or not (shape.is_empty or shapely.get_dimensions(shape) == 2):
        raise FileFault(f"{texts[0][:40]!r} is not a closed POLYGON in WKT")
    return numbers(shapely.get_coordinates(shape).ravel().tolist(), _MAX_ON_A_MAP)


def _points(layout: tuple[str, ...], values: list[float]) -> list[float]:
    if layout in (_CORNERS, _WKT):
        return values
    if layout == _TURNED:
        return turned_corners(*values)
    if layout in (_CENTRED, _SIZED):
        x, y, width, height = values
        left, top = (x - width / 2, y - height / 2) if layout == _CENTRED else (x, y)
        values = [left, top, left + width, top + height]
    return upright_corners(values)


def _from_map(labels: ImageLabels, shapes: list[list[float]]) -> list[list[float]] | None:
    """The shapes in pixels, if they make sense only as coordinates in their raster's CRS."""
    size = labels.width, labels.height
    if not labels.image or not labels.width:
        return None
    if not all(is_outside(box, *size) or is_speck(box) for box in map(hull, shapes)):
        return None
    from fsdet.data.placing import map_to_pixels

    placed = map_to_pixels(labels.image, shapes)
    return placed if placed and not all(is_outside(hull(s), *size) for s in placed) else None


def _take_stated_size(
    labels: ImageLabels, keys: list[str], rows: list[list[str]], shapes: list[list[float]]
) -> None:
    """Take the size at which an image was labelled, unless the columns are the boxes' sides."""
    sides = ("imgwidth", "imgheight") if "imgwidth" in keys else ("width", "height")
    if not set(sides) <= set(keys):
        return
    sizes = {tuple(cells[keys.index(side)].removesuffix(".0") for side in sides) for cells in rows}
    if len(sizes) == 1 and all(side.isdecimal() for side in min(sizes)):
        width, height = numbers(min(sizes))
        left, top, right, bottom = hull(shapes[0])
        if max(abs(right - left - width), abs(bottom - top - height)) > 1:
            labels.set_size(width, height)


def _add_object(
    labels: ImageLabels,
    name: str,
    layout: tuple[str, ...],
    points: list[float],
    difficult: bool,
    on_map: bool,
) -> None:
    if layout == _TURNED:
        labels.add_polygon(name, points, difficult)
    elif layout in (_CORNERS, _WKT):
        labels.add_outline(name, points, difficult)
        labels.turned += layout == _CORNERS
    else:
        labels.add_box(name, hull(points) if on_map else [*points[:2], *points[4:6]], difficult)
