"""YOLO and YOLO-OBB: a line an object, as a class number and fractions of the image's size."""

import re
from pathlib import Path
from typing import ClassVar

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault, parse_file
from fsdet.data.formats.parsing import (
    GAP,
    class_by_number,
    for_each_line,
    numbers,
    read_bytes,
    read_lines,
    split_fields,
)
from fsdet.data.records import BoxKindName
from fsdet.errors import UserError

_FRACTION = r"(?:-?[01](?:[.,]\d*)?|-?\.\d+|-?\d(?:\.\d*)?[eE](?:-\d+|\+0+))"


def _signature(fractions: int) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*\d[\d.e+]*(?:{GAP}{_FRACTION}){{{fractions}}}[ \t,;]*$", re.M)


class Yolo(LabelFormat):
    name = "YOLO"
    suffixes = (".txt",)
    signature = _signature(4)
    boxes: ClassVar[BoxKindName | None] = "upright"
    fractional = True
    unlabelled_is_empty = True
    columns = "class cx cy width height"

    def declared_classes(self, folder: Path) -> list[str]:
        if (names := _find_class_names(folder)) or self.choices.class_name:
            return names
        raise UserError(
            f"{folder} holds YOLO labels, but nothing names their classes. Add a data.yaml with "
            "`names` or a classes.txt with a name a line, or pass --class NAME."
        )

    def read(self, path: Path) -> list[ImageLabels]:
        labels = ImageLabels()
        for_each_line(path, lambda line: self._read_line(labels, line))
        return [labels]

    def _read_line(self, labels: ImageLabels, line: str) -> None:
        if line.lower().startswith(("#", "class")):
            return
        expected = len(self.columns.split())
        fields = split_fields(line, at_least=expected)
        if len(fields) != expected:
            raise FileFault(f"expected {self.columns}, but found {len(fields)} values")
        fractions = numbers(fields[1:])
        # Corners may overhang the image a little; pixels would go far past this.
        if max(map(abs, fractions)) >= 2:
            raise FileFault("coordinates must be fractions of the image's size, not pixels")
        name = class_by_number(fields[0], self.classes, first=0) if self.classes else fields[0]
        self.add_object(labels, name, fractions)

    def add_object(self, labels: ImageLabels, name: str, fractions: list[float]) -> None:
        x, y, width, height = fractions
        labels.add_box(name, [x - width / 2, y - height / 2, x + width / 2, y + height / 2])


class YoloObb(Yolo):
    name = "YOLO-OBB"
    signature = _signature(8)
    boxes = "oriented"
    columns = "class x1 y1 x2 y2 x3 y3 x4 y4"

    def add_object(self, labels: ImageLabels, name: str, fractions: list[float]) -> None:
        labels.add_polygon(name, fractions)


def _find_class_names(folder: Path) -> list[str]:
    """The names in the nearest file that lists them; `labels/train` is two levels below it."""
    for place in (folder, *folder.absolute().parents[:2]):
        for path in sorted(place.glob("[!.]*")):
            if path.suffix.lower() in (".yaml", ".yml") and (
                names := parse_file(path, _yaml_names)
            ):
                return names
            if path.name.lower() == "classes.txt" or path.suffix.lower() == ".names":
                return parse_file(path, read_lines)
    return []


def _yaml_names(path: Path) -> list[str]:
    import yaml

    try:
        # BaseLoader makes only strings, so a class called `no` or `737` keeps its name.
        content = yaml.load(read_bytes(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FileFault(f"not valid YAML ({' '.join(str(error).split())})") from error
    names = content.get("names", []) if isinstance(content, dict) else []
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise FileFault("`names` must list the classes, or number them from 0 without gaps")
    return [name.strip() for name in names]
