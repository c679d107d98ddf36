"""Pascal VOC XML, as in DIOR, NWPU VHR-10.v2, MAR20's upright labels and labelImg."""

import re
from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.parsing import FileFault, flag, numbers, read_xml

Children = dict[str, etree._Element]


class Voc(LabelFormat):
    name = "VOC"
    suffix = ".xml"
    signature = re.compile(r"<bndbox")

    def read(self, path: Path) -> list[ImageLabels]:
        root = read_xml(path)
        labels = ImageLabels(image_name=_first_text(root, "filename"))
        for size in root.iterchildren("size"):
            labels.set_size(_first_text(size, "width"), _first_text(size, "height"))
        for position, element in enumerate(root.iter("object"), 1):
            try:
                self.add_object(labels, {child.tag: child for child in element})
            except FileFault as error:
                raise FileFault(f"object {position}: {error}") from error
        return [labels]

    def add_object(self, labels: ImageLabels, children: Children) -> None:
        bbox = from_one_based(coordinates(children, "bndbox", ("xmin", "ymin", "xmax", "ymax")))
        labels.add_box(text(children, "name"), bbox, flag(text(children, "difficult")))


def from_one_based(corners: Sequence[float]) -> list[float]:
    """A box whose pixels count from 1. A side that starts where it ends stays without length."""
    x1, y1, x2, y2 = corners
    return [x1 - 1 if x1 < x2 else x1, y1 - 1 if y1 < y2 else y1, x2, y2]


def text(children: Children, tag: str) -> str:
    return (children[tag].text or "").strip() if tag in children else ""


def coordinates(children: Children, box: str, tags: Sequence[str]) -> list[float]:
    try:
        values = {child.tag: child.text for child in children[box]}
        return numbers([values[tag] for tag in tags])
    except KeyError as error:
        raise FileFault(f"<{error.args[0]}> is missing") from error


def _first_text(element: etree._Element, tag: str) -> str:
    return next(((found.text or "").strip() for found in element.iter(tag)), "")
