"""From label files, one after another, to the records and problems of a source."""

import os
from collections import Counter
from pathlib import Path

from fsdet.data.formats.base import Choices, ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.shapes import upright_corners
from fsdet.data.image_files import image_exists, read_size, stem_key
from fsdet.data.layout import (
    recognise,
)
from fsdet.data.pairing import ImageFinder, folder_key
from fsdet.data.records import BoxKindName, Dataset, Problem, Record
from fsdet.data.selection import is_degenerate
from fsdet.data.subsets import Subset


class Gatherer:
    def __init__(self, format: type[LabelFormat], choices: Choices, finder: ImageFinder) -> None:
        self.format = format
        self.choices = choices
        self.finder = finder
        self.formats: dict[str, LabelFormat] = {}  # opened once a folder
        self.records: dict[str, Record] = {}  # by image path
        self.problems: list[Problem] = []
        self._label_files: dict[str, Path] = {}

    def read(self, path: Path) -> None:
        if (folder := folder_key(path)) not in self.formats:
            self.formats[folder] = self.format(path.parent, self.choices, self.finder)
        try:
            for labels in self.formats[folder].read(path):
                self._add(path, labels)
        except FileFault as fault:
            # Labelling tools export a whole set into the folder of the single files.
            if (
                self.format.file_per_image
                and (other := recognise(path))
                and not other.file_per_image
            ):
                self.problems.append(Problem(str(path), f"holds {other.name}, and is left out"))
            else:
                self.problems.append(Problem(str(path), str(fault), fatal=True))

    def add_unlabelled_images(
        self, data: Path, label_files: list[Path], taken: list[Subset]
    ) -> None:
        """Take images without a label file as empty where the format says so, else report them."""
        for image in self.finder.negatives:  # their stems repeat those of the labelled images
            self._add_empty(image)["image_id"] = f"{image.parent.name}/{image.stem}"

        if images := self.finder.unpaired():
            labelled = {stem_key(path.stem) for path in label_files}  # in any subset
            images = [image for image in images if stem_key(image.stem) not in labelled]
        if any(part.list_file for part in taken):
            listed = {stem_key(stem) for part in taken for stem in part.unlabelled}
            images = [image for image in images if stem_key(image.stem) in listed]
        if self.format.unlabelled_is_empty:
            for image in images:
                self._add_empty(image)
        elif images:
            message = f"images without labels are left out: {len(images):,}, such as {images[0]}"
            self.problems.append(Problem(str(data), message))

    def check_list(self, subset: Subset) -> None:
        if not self.format.unlabelled_is_empty:
            for stem in subset.unlabelled:
                message = f"lists {stem!r}, which has no label file; add one, or remove the line"
                self.problems.append(Problem(str(subset.list_file), message, fatal=True))

    def dataset(self, source: str) -> Dataset:
        records = list(self.records.values())
        lengthen_shared_ids(records)
        keep_box_kind(records, self.choices.boxes)
        opened = self.formats.values()
        spare = dict.fromkeys(str(image) for format in opened for image in format.spare_images)
        return Dataset(
            source=source,
            records=records,
            classes=tuple(name for format in opened for name in format.classes),
            boxes=self.choices.boxes,
            problems=[item for format in opened for item in format.problems] + self.problems,
            category_ids=dict(item for format in opened for item in format.category_ids.items()),
            coverage=self.format.coverage,
            spare_images=tuple(image for image in spare if image not in self.records),
        )

    def _add_empty(self, image: Path) -> Record:
        return self.records.setdefault(str(image), self._record(image, ImageLabels()))

    def _add(self, path: Path, labels: ImageLabels) -> None:
        image = labels.image or self.finder.find(path, labels.image_name)
        record = self._record(image, labels)
        if self.format.fractional:
            self._to_pixels(path, record)
        key = record["file_name"]
        if key in self.records:
            if self.records[key]["annotations"] != record["annotations"]:
                message = f"{self._label_files[key]} gives {image.name} other labels; keep one"
                self.problems.append(Problem(str(path), message, fatal=True))
            return
        self.records[key], self._label_files[key] = record, path
        for annotation in filter(is_degenerate, record["annotations"]):
            where = "" if self.format.file_per_image else f" of {image.name}"
            message = f"object {annotation['id'] + 1}{where} ({annotation['name']}) has no area"
            self.problems.append(Problem(str(path), f"{message}, and will not train"))

    def _record(self, image: Path, labels: ImageLabels) -> Record:
        if not labels.width and image_exists(image):
            try:
                labels.width, labels.height = read_size(image)
            except FileFault as fault:
                self.problems.append(Problem(str(image), str(fault), fatal=True))
        return labels.to_record(image)

    def _to_pixels(self, path: Path, record: Record) -> None:
        size = record["width"], record["height"]
        if not all(size):
            if record["annotations"]:
                record["unplaced"] = True
                message = "holds fractions of an image that is missing or unreadable; pass --images"
                self.problems.append(Problem(str(path), message, fatal=True))
            return
        for annotation in record["annotations"]:
            for values in (annotation["bbox"], annotation.get("polygon", [])):
                values[:] = [value * size[index % 2] for index, value in enumerate(values)]


def lengthen_shared_ids(records: list[Record]) -> None:
    """Give the images that share a stem their paths as ids."""
    counts = Counter(record["image_id"] for record in records)
    if sharing := [record for record in records if counts[record["image_id"]] > 1]:
        paths = [Path(record["file_name"]).absolute() for record in sharing]
        common = os.path.commonpath(paths)
        for record, path in zip(sharing, paths, strict=True):
            record["image_id"] = path.relative_to(common).as_posix()


def keep_box_kind(records: list[Record], boxes: BoxKindName) -> None:
    """Leave every object with a polygon if `boxes` is oriented, and none if it is upright."""
    for record in records:
        for annotation in record["annotations"]:
            if "polygon" not in annotation:
                if boxes == "oriented":
                    annotation["polygon"] = upright_corners(annotation["bbox"])
                    annotation["hull_only"] = True
            elif boxes == "upright":
                del annotation["polygon"]
                annotation.pop("hull_only", None)
