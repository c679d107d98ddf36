"""The .json that `fsdet predict` writes, so that detections can be corrected and fed in again."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.json_files import json_points, read_json
from fsdet.data.formats.parsing import as_text


class Predictions(LabelFormat):
    name = "fsdet detections"
    suffixes = (".json",)
    signature = re.compile(r'\A\s*\[\s*\{[^{}]*"polygon"\s*:')
    file_per_image = False

    def read(self, path: Path) -> list[ImageLabels]:
        items = read_json(path)
        if not isinstance(items, list):
            raise FileFault("expected a list of detections")
        images: dict[str, ImageLabels] = {}
        for position, item in enumerate(items, 1):
            with within(f"detection {position}"):
                if not isinstance(item, dict) or not (image := as_text(item.get("image"))):
                    raise FileFault('expected "image", "class" and "polygon"')
                if image not in images:
                    images[image] = ImageLabels(image, image=self.images.at(path, image))
                images[image].add_outline(
                    as_text(item.get("class")), json_points(item.get("polygon"))
                )
        return list(images.values())
