"""What a label format provides."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.formats.parsing import numbers
from fsdet.data.formats.shapes import four_corners, hull, is_upright, turned_corners
from fsdet.data.image_files import image_exists, read_size
from fsdet.data.records import Annotation, BoxKindName, Coverage, Problem, Record
from fsdet.errors import UserError

if TYPE_CHECKING:
    from fsdet.data.pairing import ImageFinder

MAX_OBJECTS = 200_000  # in one image


@dataclass(frozen=True)
class Choices:
    """What the user said about how to read the labels."""

    boxes: BoxKindName = "upright"
    class_name: str | None = None
    class_field: str | None = None
    layer: str | None = None
    data_yaml: Path | None = None  # names the classes of YOLO labels, whatever lies nearer

    def refuse_unused(self, source: str, columns: bool = False, layers: bool = False) -> None:
        """Stop where a column or a layer is asked of a source that has none."""
        if self.class_field and not columns:
            raise UserError(f"{source} has no columns. Leave --class-field out.")
        if self.layer and not layers:
            raise UserError(f"{source} has no layers. Leave --layer out.")


@dataclass
class ImageLabels:
    """One image's labels, as far as the label file tells. An object is added as it was drawn."""

    image_name: str = ""
    width: int = 0
    height: int = 0
    coco_id: int | None = None
    image: Path | None = None  # where the format has found it; otherwise it is sought by name
    unplaced: bool = False  # as in `Record`
    annotations: list[Annotation] = field(default_factory=list)
    regions: list[list[float]] = field(default_factory=list)  # ground to ignore, for every class
    subset: str = ""  # where one file holds several
    turned: int = 0  # how many of the objects are boxes with an angle

    def set_size(self, width: Any, height: Any) -> None:
        """Take the size that a file states. Tools that do not know it write nothing, or 0."""
        width, height = map(round, numbers([width or 0, height or 0]))
        if width > 0 and height > 0:
            self.width, self.height = width, height

    def add_box(self, name: str, bbox: list[float], difficult: bool = False) -> Annotation:
        """An upright rectangle, which says nothing of the object's angle."""
        position = len(self.annotations)
        if not name:
            raise FileFault(f"object {position + 1} has no class name")
        if position == MAX_OBJECTS:
            raise FileFault(f"an image has over {MAX_OBJECTS:,} objects; cut it into parts")
        annotation: Annotation = {
            "id": position,
            "name": _single_spaced(name),
            "bbox": bbox,
            "difficult": difficult,
        }
        self.annotations.append(annotation)
        return annotation

    def add_polygon(self, name: str, polygon: list[float], difficult: bool = False) -> Annotation:
        """Four corners that state the object's angle, even where that is 0."""
        annotation = self.add_box(name, hull(polygon), difficult)
        annotation["polygon"] = polygon
        self.turned += 1
        return annotation

    def add_turned_box(
        self, name: str, bbox: list[float], clockwise: float, difficult: bool = False
    ) -> Annotation:
        """A rectangle that its author could turn, by degrees, and may have left as it was."""
        if not clockwise:
            return self.add_box(name, bbox, difficult)
        left, top, right, bottom = bbox
        box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        return self.add_polygon(name, turned_corners(*box, -clockwise), difficult)

    def add_ellipse(
        self, name: str, x: float, y: float, rx: float, ry: float, clockwise: float
    ) -> Annotation:
        """The rectangle along its axes, with an upright box that hugs the ellipse itself."""
        annotation = self.add_turned_box(name, [x - rx, y - ry, x + rx, y + ry], clockwise)
        cos, sin = math.cos(math.radians(clockwise)), math.sin(math.radians(clockwise))
        across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
        annotation["bbox"] = [x - across, y - down, x + across, y + down]
        return annotation

    def add_outline(
        self, name: str, points: Sequence[float], difficult: bool = False
    ) -> Annotation:
        """A free shape, x1, y1, ... xn, yn. An upright rectangle is taken for no more than that."""
        if not points or len(points) % 2:
            raise FileFault("an outline must list its points as pairs of x and y")
        annotation = self.add_box(name, hull(points), difficult)
        annotation["polygon"] = corners = four_corners(points)
        if len(points) <= 10 and is_upright(corners):
            annotation["hull_only"] = True
        return annotation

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
        if self.unplaced:
            record["unplaced"] = True
        return record


@lru_cache(maxsize=4096)  # so that the objects of a class also share one string
def _single_spaced(name: str) -> str:
    return " ".join(name.split())


class LabelFormat(ABC):
    """Reads the label files of one folder."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    signature: ClassVar[re.Pattern[str]]  # found near the start of a file that holds objects
    boxes: ClassVar[BoxKindName | None] = None  # the kind for which it is preferred to others
    file_per_image: ClassVar[bool] = True
    unlabelled_is_empty: ClassVar[bool] = False  # an image without a label file has no objects
    negative_folder: ClassVar[str | None] = None  # holds images that have no objects
    has_columns: ClassVar[bool] = False  # takes `class_field`
    has_layers: ClassVar[bool] = False  # takes `layer`
    coverage: ClassVar[Coverage] = "complete"

    def __init__(self, folder: Path, choices: Choices, images: "ImageFinder") -> None:
        self.choices = choices
        self.images = images
        self.classes = self.declared_classes(folder)  # in the format's order; `read` may add more
        self.category_ids: dict[int, str] = {}
        self.problems: list[Problem] = []  # those that do not stop `read`
        self.spare_images: list[Path] = []  # as in `Dataset`

    def declared_classes(self, folder: Path) -> list[str]:
        return []

    @abstractmethod
    def read(self, path: Path) -> list[ImageLabels]:
        """The labels of each image that the file describes. Raises `FileFault`."""

    def measured(self, path: Path, image_name: str = "", image: Path | None = None) -> ImageLabels:
        """Labels yet to be filled, with their image and, if that can be read, its size."""
        image = image or self.images.at(path, image_name) or self.images.find(path, image_name)
        labels = ImageLabels(image_name, image=image)
        if image_exists(image):
            with suppress(FileFault):  # which is reported later, under the image's name
                labels.width, labels.height = read_size(image)
        return labels

    def report(self, path: Path, what: str, which: Sequence[object]) -> None:
        """Say `what` of the objects in `which`, if there are any."""
        if which:
            self.problems.append(Problem(str(path), f"{what}: {listing(which)}"))
