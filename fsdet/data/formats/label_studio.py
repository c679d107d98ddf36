"""Label Studio's JSON and JSON-MIN: a list of tasks, with shapes in percent of the image."""

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.json_files import json_objects, json_points, read_json
from fsdet.data.formats.parsing import as_text, numbers
from fsdet.data.image_files import is_image

Shape = dict[str, Any]


class LabelStudio(LabelFormat):
    name = "Label Studio"
    suffixes = (".json",)
    signature = re.compile(r'\A\s*\[\s*\{.*?"(?:original_width|result|annotations)"\s*:', re.S)
    file_per_image = False

    def read(self, path: Path) -> list[ImageLabels]:
        images, unlabelled, several, points = [], [], [], []
        for position, task in enumerate(json_objects({"tasks": read_json(path)}, "tasks"), 1):
            place = f"task {as_text(task.get('id', position))}"
            with within(place):
                if not (versions := _versions(task)):
                    unlabelled.append(place)
                    continue
                if len(versions) > 1:
                    several.append(place)
                # Percentages are of the image as it was shown, whatever size the task states.
                labels = self.measured(path, _image_name(task))
                for shape in versions[-1]:
                    if not labels.width:
                        labels.set_size(shape.get("original_width"), shape.get("original_height"))
                    if not _add_object(labels, shape):
                        points.append(place)
                images.append(labels)
        self.report(path, "tasks that were skipped or not labelled are left out", unlabelled)
        self.report(path, "of several annotations, the ground truth or latest is read", several)
        self.report(path, "points are left out", list(dict.fromkeys(points)))
        return images


def _image_name(task: dict[str, Any]) -> str:
    data = task.get("data", task)
    for value in [*(data.values() if isinstance(data, dict) else ()), task.get("file_upload")]:
        if isinstance(value, str):
            # /data/local-files/?d=a.jpg, /data/upload/1/a.jpg, or a signed address.
            name = unquote(as_text(value).rpartition("?d=")[2].partition("?")[0])
            if is_image(name):
                return re.sub(r"^\w+://[^/]*/|^/data/upload/(\d+/)?", "", name)
    raise FileFault('its "data" names no image')


def _versions(task: dict[str, Any]) -> list[list[Shape]]:
    """The shapes of each annotation that was submitted, with the one to read last."""
    if "annotations" not in task:  # JSON-MIN has them under the names of the project's tools
        lists = (value for value in task.values() if isinstance(value, list))
        shapes = [s for v in lists for s in v if isinstance(s, dict) and "original_width" in s]
        return [shapes] if shapes or task.get("annotation_id") else []
    done = [item for item in json_objects(task, "annotations") if not item.get("was_cancelled")]
    done.sort(key=lambda item: (bool(item.get("ground_truth")), as_text(item.get("updated_at"))))
    return [_shapes(json_objects(item, "result")) for item in done]


def _shapes(results: list[dict[str, Any]]) -> list[Shape]:
    """Results with one id are about one shape: its geometry, its class, a note."""
    shapes: dict[object, Shape] = {}
    for position, result in enumerate(results):
        value = result.get("value")
        if isinstance(value, dict) and value.keys() & {"x", "points", "rle"}:
            shapes.setdefault(as_text(result.get("id")) or position, {}).update(result | value)
    return list(shapes.values())


def _add_object(labels: ImageLabels, shape: Shape) -> bool:
    """False for a shape that has no area."""
    if "rle" in shape:
        raise FileFault("brush masks are not read; draw polygons or rectangles")
    if not shape.keys() & {"points", "radiusX", "height"}:
        return False
    if not labels.width:
        raise FileFault("its image is absent and it states no size; pass --images")
    names = [v for key, v in shape.items() if key.endswith("labels") and isinstance(v, list) and v]
    if len(names) != 1 or len(names[0]) != 1:
        raise FileFault("each shape needs exactly one label")
    name, steps = as_text(names[0][0]), (labels.width / 100, labels.height / 100)

    def pixels(percentages: list[float]) -> list[float]:
        return [value * steps[index % 2] for index, value in enumerate(percentages)]

    if "points" in shape:
        labels.add_outline(name, pixels(json_points(shape["points"])))
        return True
    (clockwise,) = numbers([shape.get("rotation") or 0])
    sides = ("radiusX", "radiusY") if "radiusX" in shape else ("width", "height")
    x, y, across, down = pixels(numbers([shape.get(key) for key in ("x", "y", *sides)]))
    if "radiusX" in shape:
        labels.add_ellipse(name, x, y, across, down, clockwise)
        return True
    # A rectangle turns about its first corner.
    cos, sin = math.cos(math.radians(clockwise)), math.sin(math.radians(clockwise))
    x, y = x + (across * cos - down * sin - across) / 2, y + (across * sin + down * cos - down) / 2
    labels.add_turned_box(name, [x, y, x + across, y + down], clockwise)
    return True
