"""VisDrone-DET: a line an object, as left, top, width, height, score, class and two grades."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import GAP, class_by_number, for_each_line, numbers, split_fields

CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_NUMBERED = ("", *CLASSES, "")  # ignored regions and "others" count for no class and against none
_WHOLE = r"(?:\.0+)?"


class VisDrone(LabelFormat):
    name = "VisDrone"
    suffixes = (".txt",)
    signature = re.compile(
        rf"^[ \t]*(?:-?\d+(?:\.\d*)?{GAP}){{4}}[01]{_WHOLE}{GAP}(?:\d|1[01]){_WHOLE}"
        rf"(?:{GAP}(?:[012]|-1){_WHOLE}){{2}}[ \t,;]*$",
        re.M,
    )
    boxes = "upright"

    def declared_classes(self, folder: Path) -> list[str]:
        return list(CLASSES)

    def read(self, path: Path) -> list[ImageLabels]:
        labels = ImageLabels()
        for_each_line(path, lambda line: _add_object(labels, line))
        return [labels]


def _add_object(labels: ImageLabels, line: str) -> None:
    fields = split_fields(line, at_least=8)
    if len(fields) != 8:
        raise FileFault("expected left,top,width,height,score,class,truncation,occlusion")
    left, top, width, height, score = numbers(fields[:5])
    bbox = [left, top, left + width, top + height]
    if not (name := class_by_number(fields[5], _NUMBERED, first=0)):
        labels.regions.append(bbox)
    elif score:
        labels.add_box(name, bbox)
    else:
        labels.add_box(name, bbox)["ignore"] = True
