"""What a label format provides."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from fsdet.data.formats.parsing import FileFault, numbers
from fsdet.data.records import Annotation, BoxKindName, Record

MAX_OBJECTS = 200_000  # in one image


@dataclass
class ImageLabels:
    """One image's labels, as far as the label file tells."""

    image_name: str = ""
    width: int = 0
    height: int = 0
    coco_id: int | None = None
    annotations: list[Annotation] = field(default_factory=list)

    def set_size(self, width: Any, height: Any) -> None:
        """Take the size that a file states. Tools that do not know it write nothing, or 0."""
        width, height = map(round, numbers([width or 0, height or 0]))
        if width > 0 and height > 0:
            self.width, self.height = width, height

    def add_box(self, name: str, bbox: list[float], difficult: bool = False) -> Annotation:
        position = len(self.annotations)
        if not name:
            raise FileFault(f"object {position + 1} has no class name")
        if position == MAX_OBJECTS:
            raise FileFault(f"an image has over {MAX_OBJECTS:,} objects; cut it into parts")
        annotation: Annotation = {
            "id": position,
            "name": " ".join(name.split()),
            "bbox": bbox,
            "difficult": difficult,
        }
        self.annotations.append(annotation)
        return annotation

    def add_polygon(self, name: str, polygon: list[float], difficult: bool = False) -> None:
        xs, ys = polygon[0::2], polygon[1::2]
        self.add_box(name, [min(xs), min(ys), max(xs), max(ys)], difficult)["polygon"] = polygon

    def to_record(self, image: Path) -> Record:
        record: Record = {
            "image_id": image.stem,
            "file_name": str(image),
            "width": self.width,
            "height": self.height,
            "annotations": self.annotations,
        }
        if self.coco_id is not None:
            record["coco_id"] = self.coco_id
        return record


class LabelFormat(ABC):
    """Reads the label files of one folder."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    signature: ClassVar[re.Pattern[str]]  # found near the start of a file that holds objects
    boxes: ClassVar[BoxKindName] = "upright"
    file_per_image: ClassVar[bool] = True
    fractional: ClassVar[bool] = False  # coordinates are fractions of the image's size
    unlabelled_is_empty: ClassVar[bool] = False  # an image without a label file has no objects
    negative_folder: ClassVar[str | None] = None  # holds images that have no objects

    def __init__(self, folder: Path) -> None:
        self.classes: list[str] = []  # where the format declares them, in its order
        self.category_ids: dict[int, str] = {}

    @abstractmethod
    def read(self, path: Path) -> list[ImageLabels]:
        """The labels of each image that the file describes. Raises `FileFault`."""
