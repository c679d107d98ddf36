"""CSV: a row an object, in pixels, with columns that are found by name."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.columns import class_names, column_key
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.parsing import flag, numbers
from fsdet.data.formats.shapes import refuse_radians, turned_corners
from fsdet.data.formats.tables import read_table

_CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_TURNED = ("cx", "cy", "width", "height", "angle")
_CENTRED = ("cx", "cy", "width", "height")
_SIZED = ("xmin", "ymin", "width", "height")
# The first that fits is taken, since `width` and `height` beside two corners are the image's.
_LAYOUTS = (_CORNERS, ("xmin", "ymin", "xmax", "ymax"), _CORNERS[:4], _TURNED, _CENTRED, _SIZED)
_EXPECTED = "xmin, ymin, xmax, ymax; or x1, y1, ... x4, y4; or cx, cy, width, height"

_ALIASES = {"left": "xmin", "top": "ymin", "right": "xmax", "bottom": "ymax"}
_ALIASES |= {"xcenter": "cx", "ycenter": "cy", "centerx": "cx", "centery": "cy"}
_ALIASES |= {"w": "width", "h": "height", "rotation": "angle", "theta": "angle"}
_IMAGE_COLUMNS = (
    *("imagepath", "filepath", "path", "image", "imagename", "imagefile"),
    *("filename", "file", "img", "imageid"),
)


class CsvBoxes(LabelFormat):
    name = "CSV"
    suffixes = (".csv", ".tsv")
    signature = re.compile(r"\b(y[_ ]?min|y_?1|top|cy|y[_ ]?center|center[_ ]?y)\b", re.IGNORECASE)
    file_per_image = False
    has_columns = True

    def read(self, path: Path) -> list[ImageLabels]:
        header, table = read_table(path, lambda cells: bool(_layout(_keys(cells))), _EXPECTED)
        keys, rows = _keys(header), dict(table)
        layout = _layout(keys)
        _check_columns(keys, layout)
        box_columns = [keys.index(key) for key in layout]
        image_column = next((keys.index(key) for key in _IMAGE_COLUMNS if key in keys), None)

        images: dict[str, ImageLabels] = {}
        boxes: dict[int, tuple[ImageLabels, list[float]]] = {}
        for line, cells in rows.items():
            with within(f"line {line}"):
                name = "" if image_column is None else cells[image_column]
                if name not in images:
                    images[name] = self._image(path, name, has_column=image_column is not None)
                if any(texts := [cells[column] for column in box_columns]):  # else no objects
                    boxes[line] = images[name], numbers(texts)
        _check_units([values for _, values in boxes.values()], layout)

        others = {
            title: [rows[line][column] for line in boxes]
            for column, title in enumerate(header)
            if title and column not in (*box_columns, image_column)
        }
        names = class_names(path, others, [f"line {line}" for line in boxes], self.choices)
        for name, (line, (labels, values)) in zip(names, boxes.items(), strict=True):
            with within(f"line {line}"):
                difficult = "difficult" in keys and flag(rows[line][keys.index("difficult")])
                _add_object(labels, name, layout, values, difficult)
        return list(images.values())

    def _image(self, path: Path, name: str, has_column: bool) -> ImageLabels:
        if name:
            return ImageLabels(name, image=self.images.at(path, name))
        if has_column:
            raise FileFault("the image's name is empty")
        return ImageLabels(f"{path.stem}.jpg", image=self.images.only(path))


def _keys(header: list[str]) -> list[str]:
    return [_ALIASES.get(key, key) for key in map(column_key, header)]


def _layout(keys: list[str]) -> tuple[str, ...]:
    return next((layout for layout in _LAYOUTS if set(layout) <= set(keys)), ())


def _check_columns(keys: list[str], layout: tuple[str, ...]) -> None:
    if twice := [key for key in (*layout, *_IMAGE_COLUMNS, "class") if keys.count(key) > 1]:
        raise FileFault(f"two columns stand for {twice[0]}; remove one")
    if layout == _CORNERS[:4] and set(_CORNERS[4:]) & set(keys):
        raise FileFault(f"four corners need all of the columns {', '.join(_CORNERS)}")
    if "angle" in keys and layout not in (_CORNERS, _TURNED):
        raise FileFault("an angle needs the columns cx, cy, width and height beside it")


def _check_units(boxes: list[list[float]], layout: tuple[str, ...]) -> None:
    if boxes and all(abs(value) <= 1 for box in boxes for value in box[:4]):
        raise FileFault("coordinates must be pixels, not fractions of the image's size")
    if layout == _TURNED:
        refuse_radians([box[4] for box in boxes], "give the corners as x1, y1, ... x4, y4")


def _add_object(
    labels: ImageLabels, name: str, layout: tuple[str, ...], values: list[float], difficult: bool
) -> None:
    if layout == _CORNERS:
        labels.add_outline(name, values, difficult)
    elif layout == _TURNED:
        labels.add_polygon(name, turned_corners(*values), difficult)
    elif layout in (_CENTRED, _SIZED):
        x, y, width, height = values
        left, top = (x - width / 2, y - height / 2) if layout == _CENTRED else (x, y)
        labels.add_box(name, [left, top, left + width, top + height], difficult)
    else:
        labels.add_box(name, values, difficult)
