"""YOLO and YOLO-OBB: a line an object, as a class number and fractions of the image's size."""

import re
from pathlib import Path
from typing import ClassVar

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.data_yaml import find_class_names
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import GAP, class_by_number, for_each_line, numbers, split_fields
from fsdet.data.records import BoxKindName, Problem
from fsdet.errors import UserError

_FRACTION = r"(?:-?[01](?:[.,]\d*)?|-?\.\d+|-?\d(?:\.\d*)?[eE](?:-\d+|\+0+))"
_START = rf"^[ \t]*\d[\d.e+]*(?:{GAP}{_FRACTION})"
_END = r"[ \t,;]*$"

Row = tuple[str, list[float]]  # a class, and a box or a polygon in fractions


class Yolo(LabelFormat):
    name = "YOLO"
    suffixes = (".txt",)
    signature = re.compile(
        rf"{_START}{{4,5}}{_END}|^(?=.*\.){_START}{{6}}(?:[ \t][-+\d.eE \t]*)?$", re.M
    )
    boxes: ClassVar[BoxKindName | None] = "upright"
    unlabelled_is_empty = True

    def declared_classes(self, folder: Path) -> list[str]:
        names, self._has_keypoints = find_class_names(folder, self.choices.data_yaml)
        if names or self.choices.class_name:
            return names
        raise UserError(
            f"{folder} holds YOLO labels, but nothing names their classes. Add a data.yaml with "
            "`names` or a classes.txt with a name a line, or pass --class NAME."
        )

    def read(self, path: Path) -> list[ImageLabels]:
        rows: list[Row] = []
        for_each_line(path, lambda line: rows.extend(self._row(line)))
        labels = self.measured(path)
        if rows and not labels.width:
            labels.unplaced = True
            message = "holds fractions of an image that is missing or unreadable; pass --images"
            self.problems.append(Problem(str(path), message, fatal=True))
        size = labels.width or 1, labels.height or 1
        # Four corners among boxes or longer polygons are an outline like any other.
        is_obb = all(len(fractions) == 8 for _, fractions in rows)
        for name, fractions in rows:
            if len(fractions) == 4:
                x, y, width, height = fractions
                fractions = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            pixels = [value * size[index % 2] for index, value in enumerate(fractions)]
            add = labels.add_polygon if is_obb else labels.add_outline
            (labels.add_box if len(pixels) == 4 else add)(name, pixels)
        return [labels]

    def _row(self, line: str) -> list[Row]:
        if line.lower().startswith(("#", "class")):
            return []
        number, *fields = split_fields(line, at_least=5)
        if len(fields) < 4:
            raise FileFault(
                f"expected class cx cy width height, but found {len(fields) + 1} values"
            )
        fractions = numbers(fields[:4] if self._has_keypoints else fields)
        if len(fractions) % 2 and not 0 <= fractions.pop() <= 1:
            raise FileFault(
                f"its last value, {fields[-1]}, is no confidence from 0 to 1; "
                "give a turned box as class x1 y1 x2 y2 x3 y3 x4 y4"
            )
        # Corners may overhang the image a little; pixels would go far past this.
        if max(map(abs, fractions)) >= 2:
            raise FileFault("coordinates must be fractions of the image's size, not pixels")
        name = class_by_number(number, self.classes, first=0) if self.classes else number
        return [(name, fractions)]


class YoloObb(Yolo):
    name = "YOLO-OBB"
    signature = re.compile(rf"{_START}{{8,9}}{_END}", re.M)
    boxes = "oriented"
