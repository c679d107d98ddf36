"""KITTI, also as ArcGIS exports it: a class and 14 numbers, of which four are the upright box."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.esri import esri_classes
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import NUMBER, for_each_line, numbers, split_fields


class Kitti(LabelFormat):
    name = "KITTI"
    suffixes = (".txt",)
    signature = re.compile(
        rf"^[ \t]*[^\s:,;]+(?: [a-zA-Z?]\S*){{0,4}}(?:[ \t,;]+(?>{NUMBER})){{14,15}}[ \t,;]*$", re.M
    )
    boxes = "upright"

    def declared_classes(self, folder: Path) -> list[str]:
        self._names = esri_classes(folder)
        return list(self._names.values())

    def read(self, path: Path) -> list[ImageLabels]:
        labels = ImageLabels()
        for_each_line(path, lambda line: self._add_object(labels, line))
        return [labels]

    def _add_object(self, labels: ImageLabels, line: str) -> None:
        fields = split_fields(line, at_least=15)
        # A name runs up to the first number. Results have a score as a fifteenth.
        start = next((at for at, f in enumerate(fields) if at and re.fullmatch(NUMBER, f)), 0)
        if not start or len(fields) - start not in (14, 15):
            raise FileFault("expected a class and 14 numbers, with the box as the 4th to 7th")
        name, bbox = " ".join(fields[:start]), numbers(fields[start + 3 : start + 7])
        if name.lower() == "dontcare":
            labels.regions.append(bbox)
        else:
            labels.add_box(self._names.get(name, name), bbox)
