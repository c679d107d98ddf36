"""The original NWPU VHR-10: a line an object, as `(x1,y1),(x2,y2),class`."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import class_by_number, for_each_line, numbers
from fsdet.data.formats.voc import from_one_based

CLASSES = (
    "airplane",
    "ship",
    "storage tank",
    "baseball diamond",
    "tennis court",
    "basketball court",
    "ground track field",
    "harbor",
    "bridge",
    "vehicle",
)

_FIELD = re.compile(r"[^\s,;()]+")


class Nwpu(LabelFormat):
    name = "NWPU VHR-10"
    suffixes = (".txt",)
    signature = re.compile(r"^[ \t]*\([\d\s.,;]+\)[\s,;]+\(", re.M)
    boxes = "upright"
    negative_folder = "negative image set"

    def declared_classes(self, folder: Path) -> list[str]:
        return list(CLASSES)

    def read(self, path: Path) -> list[ImageLabels]:
        labels = ImageLabels()
        for_each_line(path, lambda line: _add_object(labels, line))
        return [labels]


def _add_object(labels: ImageLabels, line: str) -> None:
    fields = _FIELD.findall(line)
    if len(fields) != 5:
        raise FileFault("expected (x1,y1),(x2,y2),class")
    *corners, number = fields
    labels.add_box(class_by_number(number, CLASSES, first=1), from_one_based(numbers(corners)))
