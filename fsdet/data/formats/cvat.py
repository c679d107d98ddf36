"""CVAT for images 1.1: one XML file for a whole task or project."""

import re
from pathlib import Path

from lxml import etree

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.masks import run_outline
from fsdet.data.formats.parsing import MAX_SET_BYTES, flag, numbers, whole_numbers
from fsdet.data.formats.xml_files import read_xml

_WITH_AREA = ("box", "polygon", "ellipse", "mask")


class Cvat(LabelFormat):
    name = "CVAT"
    suffixes = (".xml",)
    signature = re.compile(r"<annotations[\s>]")
    file_per_image = False

    def read(self, path: Path) -> list[ImageLabels]:
        root = read_xml(path, "annotations", MAX_SET_BYTES)
        if root.find("track") is not None:
            raise FileFault('holds video tracks; export it as "CVAT for images"')
        images, left_out = [], []
        for image in root.iterchildren("image"):
            if not (name := image.get("name", "").strip()):
                raise FileFault(f"the <image> on line {image.sourceline} has no name")
            # A project's export keeps its images in a folder for each subset.
            labels = ImageLabels(f"{subset}/{name}" if (subset := image.get("subset")) else name)
            labels.subset = subset or ""
            labels.set_size(image.get("width"), image.get("height"))
            for shape in image:
                if shape.tag in _WITH_AREA:
                    with within(f"<{shape.tag}> on line {shape.sourceline}"):
                        _add_object(labels, shape)
                elif shape.tag != "tag":
                    left_out.append(f"<{shape.tag}> on line {shape.sourceline}")
            images.append(labels)
        self.report(path, "shapes without an area are left out", left_out)
        return images


def _add_object(labels: ImageLabels, shape: etree._Element) -> None:
    name = shape.get("label", "").strip()
    difficult = flag(shape.findtext("attribute[@name='difficult']"))
    (clockwise,) = numbers([shape.get("rotation") or 0])
    if shape.tag == "box":
        bbox = numbers(_attributes(shape, "xtl", "ytl", "xbr", "ybr"))
        labels.add_turned_box(name, bbox, clockwise, difficult)
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers(_attributes(shape, "cx", "cy", "rx", "ry"))
        labels.add_ellipse(name, x, y, rx, ry, clockwise)["difficult"] = difficult
    elif shape.tag == "polygon":
        points = [point.split(",") for point in _attributes(shape, "points")[0].split(";")]
        if any(len(point) != 2 for point in points):
            raise FileFault("points must be x,y;x,y;...")
        labels.add_outline(name, numbers([value for point in points for value in point]), difficult)
    else:
        runs, *place = _attributes(shape, "rle", "left", "top", "width")
        left, top, width = whole_numbers(place)
        corners = run_outline(whole_numbers(runs.split(",")), width)
        outline = [value for x, y in corners for value in (left + x, top + y)]
        labels.add_outline(name, numbers(outline), difficult)


def _attributes(shape: etree._Element, *names: str) -> list[str]:
    try:
        return [shape.attrib[name] for name in names]
    except KeyError as error:
        raise FileFault(f"{error.args[0]} is missing") from error
