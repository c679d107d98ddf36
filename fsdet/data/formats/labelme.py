"""LabelMe: a JSON file an image, also as X-AnyLabeling writes it."""

import math
import re
from pathlib import Path
from typing import Any

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.json_files import json_objects, json_points, read_json
from fsdet.data.formats.parsing import as_text, flag
from fsdet.data.formats.shapes import hull

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class LabelMe(LabelFormat):
    name = "LabelMe"
    suffixes = (".json",)
    signature = re.compile(r'"shapes"\s*:\s*\[|"imageData"\s*:')

    def read(self, path: Path) -> list[ImageLabels]:
        content = read_json(path)
        shapes = json_objects(content, "shapes")
        labels = ImageLabels(as_text(content.get("imagePath")))
        labels.set_size(content.get("imageWidth"), content.get("imageHeight"))
        groups: dict[object, tuple[int, dict[str, Any], list[float]]] = {}
        left_out = []
        for position, shape in enumerate(shapes, 1):
            if _kind(shape) in _WITHOUT_AREA:
                left_out.append(position)
                continue
            with within(f"shape {position}"):
                points = json_points(shape.get("points"))
            groups.setdefault(_group(shape) or position, (position, shape, []))[2].extend(points)
        for position, shape, points in groups.values():
            with within(f"shape {position}"):
                _add_object(labels, shape, points)
        self.report(path, "shapes that are points or lines are left out", left_out)
        return [labels]


def _kind(shape: dict[str, Any]) -> str:
    return as_text(shape.get("shape_type")) or "polygon"


def _group(shape: dict[str, Any]) -> tuple[str, str] | None:
    """Polygons with one label and group are the visible parts of one object."""
    group = as_text(shape.get("group_id"))
    return (as_text(shape.get("label")), group) if group and _kind(shape) == "polygon" else None


def _add_object(labels: ImageLabels, shape: dict[str, Any], points: list[float]) -> None:
    name, difficult = as_text(shape.get("label")), flag(shape.get("difficult"))
    match _kind(shape), len(points) // 2:
        case "polygon", _:
            labels.add_outline(name, points, difficult)
        case "rectangle" | "mask", 2 | 4:
            labels.add_box(name, hull(points), difficult)
        case "rotation" | "oriented_rectangle", 4:
            labels.add_polygon(name, points, difficult)
        case "circle", 2:
            (x, y), radius = points[:2], math.dist(points[:2], points[2:])
            labels.add_box(name, [x - radius, y - radius, x + radius, y + radius], difficult)
        case kind, count:
            raise FileFault(f"a {kind!r} of {count} points is not a known shape")
