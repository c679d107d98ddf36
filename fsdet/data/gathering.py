"""From label files, one after another, to the records and problems of a source."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from fsdet.data.formats.base import Choices, ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.shapes import is_upright, upright_corners
from fsdet.data.image_files import image_exists, read_size, stem_key
from fsdet.data.layout import recognise
from fsdet.data.pairing import ImageFinder, folder_key
from fsdet.data.records import Annotation, BoxKindName, Dataset, Problem, Record
from fsdet.data.selection import is_degenerate
from fsdet.data.subsets import Subset, subset_name


class Gatherer:
    def __init__(self, format: type[LabelFormat], choices: Choices, finder: ImageFinder) -> None:
        self.format = format
        self.choices = choices
        self.finder = finder
        self.formats: dict[str, LabelFormat] = {}  # opened once a folder
        self.records: dict[str, Record] = {}  # by image path
        self.problems: list[Problem] = []
        self.regions: dict[str, list[list[float]]] = {}  # to ignore, by image path
        self._labels: dict[str, tuple[Path, ImageLabels]] = {}  # with their file, by image path

    def read(self, path: Path, exists: bool = True) -> None:
        """A file that does not exist stands for a listed image without objects."""
        if (folder := folder_key(path)) not in self.formats:
            self.formats[folder] = self.format(path.parent, self.choices, self.finder)
        try:
            for labels in self.formats[folder].read(path) if exists else [ImageLabels()]:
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

    def inner_subsets(self) -> set[str]:
        """The subsets among which a whole-set file shares its images out, if it does."""
        names = {subset_name(labels.subset) for _, labels in self._labels.values()}
        return names - {""} if len(names) > 1 else set()

    def keep_inner_subsets(self, names: list[str]) -> None:
        for key, (_, labels) in self._labels.items():
            if names and subset_name(labels.subset) not in names:
                del self.records[key]

    def check_list(self, subset: Subset) -> None:
        for entry in subset.absent:
            message = f"lists {entry!r}, which does not exist; correct the path, or remove it"
            self.problems.append(Problem(str(subset.list_file), message, fatal=True))
        if not self.format.unlabelled_is_empty:
            for stem in subset.unlabelled:
                message = f"lists {stem!r}, which has no label file; add one, or remove the line"
                self.problems.append(Problem(str(subset.list_file), message, fatal=True))

    def dataset(self, source: str) -> Dataset:
        records = list(self.records.values())
        lengthen_shared_ids(records)
        only_turned = self._has_only_turned_boxes()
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
            only_turned=only_turned,
        )

    def _has_only_turned_boxes(self) -> bool:
        """Four corners that are all upright are how some tools write boxes without angles."""
        taken = [labels for key, (_, labels) in self._labels.items() if key in self.records]
        return all(labels.turned == len(labels.annotations) for labels in taken) and any(
            not is_upright(item["polygon"]) for labels in taken for item in labels.annotations
        )

    def _add_empty(self, image: Path) -> Record:
        return self.records.setdefault(str(image), self._record(image, ImageLabels()))

    def _add(self, path: Path, labels: ImageLabels) -> None:
        image = labels.image or self.finder.find(path, labels.image_name)
        record = self._record(image, labels)
        key = record["file_name"]
        if key in self.records:
            if self.records[key]["annotations"] != record["annotations"]:
                message = f"{self._labels[key][0]} gives {image.name} other labels; keep one"
                self.problems.append(Problem(str(path), message, fatal=True))
            return
        self.records[key], self._labels[key] = record, (path, labels)
        if labels.regions:
            self.regions[key] = labels.regions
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


def spread_regions(dataset: Dataset, regions: dict[str, list[list[float]]]) -> Dataset:
    """Add the regions to ignore as crowds, which are of one class, so once for every class."""
    records = []
    for record in dataset.records:
        pairs = [(n, box) for box in regions.get(record["file_name"], ()) for n in dataset.classes]
        crowds = [
            Annotation(id=at, name=name, bbox=list(box), difficult=False, ignore=True, region=True)
            for at, (name, box) in enumerate(pairs, len(record["annotations"]))
        ]
        if crowds:
            record = record | {"annotations": record["annotations"] + crowds}
            keep_box_kind([record], dataset.boxes)
        records.append(record)
    return replace(dataset, records=records)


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
