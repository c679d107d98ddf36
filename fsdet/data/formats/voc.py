"""Pascal VOC XML, as in DIOR, NWPU VHR-10.v2, MAR20's upright labels and labelImg.

roLabelImg and its forks mix turned boxes in, as a <robndbox> with a centre, sides and an angle.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from lxml import etree

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.esri import esri_classes
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import flag, numbers
from fsdet.data.formats.shapes import turned_corners
from fsdet.data.formats.xml_files import read_xml
from fsdet.data.records import BoxKindName

Children = dict[str, etree._Element]


class Voc(LabelFormat):
    name = "VOC"
    suffixes = (".xml",)
    signature = re.compile(r"<bndbox")
    boxes: ClassVar[BoxKindName | None] = "upright"

    def declared_classes(self, folder: Path) -> list[str]:
        self._names = esri_classes(folder)
        return list(self._names.values())

    def read(self, path: Path) -> list[ImageLabels]:
        root = read_xml(path)
        labels = ImageLabels()
        self._is_esris = bool(self._names) or "ESRI" in root.findtext("source/annotation", "")
        for found in root.iter("filename"):  # FAIR1M has it under <source>
            labels.image_name = (found.text or "").strip()
            break
        for size in root.iterchildren("size"):
            sides = {child.tag: child for child in size}
            labels.set_size(text(sides, "width"), text(sides, "height"))
        for position, element in enumerate(root.iter("object"), 1):
            try:
                self.add_object(labels, {child.tag: child for child in element})
            except FileFault as error:
                raise FileFault(f"object {position}: {error}") from error
        return [labels]

    def add_object(self, labels: ImageLabels, children: Children) -> None:
        name, difficult = text(children, "name"), flag(text(children, "difficult"))
        name = self._names.get(name, name)
        if "robndbox" in children:
            tags = ("cx", "cy", "w", "h", "angle")
            x, y, width, height, clockwise = coordinates(children, "robndbox", tags)
            corners = turned_corners(x, y, width, height, -math.degrees(clockwise))
            labels.add_polygon(name, corners, difficult)
        else:
            corners = coordinates(children, "bndbox", ("xmin", "ymin", "xmax", "ymax"))
            # ArcGIS counts pixels from 0. So does CVAT, which alone writes <attributes>.
            if "attributes" in children:
                turn = children["attributes"].findtext("attribute[name='rotation']/value")
                labels.add_turned_box(name, corners, numbers([turn or 0])[0], difficult)
            else:
                bbox = corners if self._is_esris else from_one_based(corners)
                labels.add_box(name, bbox, difficult)


class RoLabelImg(Voc):
    name = "roLabelImg"
    signature = re.compile(r"<cx[\s>]|<type>\s*bndbox")
    boxes = "oriented"


def from_one_based(corners: Sequence[float]) -> list[float]:
    """A box whose pixels count from 1, though many tools write 0 at the image's edge.

    A side that starts where it ends stays without length.
    """
    x1, y1, x2, y2 = corners
    return [_start(x1, x2), _start(y1, y2), x2, y2]


def _start(first: float, last: float) -> float:
    return first if first >= last or first < 0 else max(first - 1, 0.0)


def text(children: Children, tag: str) -> str:
    return (children[tag].text or "").strip() if tag in children else ""


def coordinates(children: Children, box: str, tags: Sequence[str]) -> list[float]:
    try:
        values = {child.tag: child.text for child in children[box]}
        return numbers([values[tag] for tag in tags])
    except KeyError as error:
        raise FileFault(f"<{error.args[0]}> is missing") from error
