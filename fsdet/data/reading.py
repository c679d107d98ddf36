"""From a folder or a label file to a `Dataset`, whatever the format."""

import os
from collections import Counter
from pathlib import Path

from fsdet.data.formats.base import Choices, ImageLabels, LabelFormat
from fsdet.data.formats.parsing import FileFault
from fsdet.data.formats.shapes import upright_corners
from fsdet.data.image_files import image_exists, read_size, stem_key
from fsdet.data.layout import (
    LabelFiles,
    Tree,
    find_label_files,
    find_lists,
    images_near,
    list_tree,
    only_images,
    recognise,
)
from fsdet.data.pairing import ImageFinder
from fsdet.data.records import BoxKindName, Dataset, Problem, Record
from fsdet.data.selection import is_degenerate
from fsdet.data.spelling import unify_spellings
from fsdet.data.subsets import (
    Purpose,
    Subset,
    choose_subsets,
    folder_subsets,
    listed_subsets,
)
from fsdet.errors import UserError


def read_labels(
    data: Path, purpose: Purpose, subset: str | None, images: Path | None, choices: Choices
) -> Dataset:
    """Read what `purpose` and `subset` select. Faults in single files become problems."""
    if data.suffix.lower() in (".yaml", ".yml"):  # YOLO's users name a dataset by its yaml
        data = data.parent
    root = data if data.is_dir() else data.parent
    tree = list_tree(root) if data.is_dir() else {root: [data.name]}
    labels = find_label_files(data, tree, choices.boxes)
    format = labels.format
    choices.refuse_unused(f"{data} ({format.name})", format.has_columns, format.has_layers)
    subsets = _find_subsets(root, tree, labels, subset) if data.is_dir() else {}
    names = choose_subsets(data, subsets, purpose, subset)
    taken = [subsets[name] for name in names] or [Subset(labels.paths)]

    finder = ImageFinder(_find_images(root, tree, images), format, given=images is not None)
    reader = _Reader(format, choices, finder)
    wanted = {path for part in taken for path in part.label_files}
    for path in labels.paths:
        if path in wanted:
            reader.read(path)
    if data.is_dir() and format.file_per_image:
        reader.add_unlabelled_images(data, labels.paths, taken)
    for part in taken if names else subsets.values():
        reader.check_list(part)

    dataset = reader.dataset(f"{data} ({format.name}, {' + '.join(names) or 'all'})")
    if not dataset.records and not dataset.problems:
        raise UserError(f"{dataset.source} has no images.")
    return unify_spellings(dataset, str(data))


def _find_subsets(
    root: Path, tree: Tree, labels: LabelFiles, wanted: str | None
) -> dict[str, Subset]:
    subsets = folder_subsets(root, labels.paths, labels.format.file_per_image)
    if labels.format.file_per_image:
        lists = [path for path in find_lists(root, tree, wanted) if not recognise(path)]
        subsets |= listed_subsets(lists, labels.paths)
    return subsets


def _find_images(root: Path, tree: Tree, images: Path | None) -> Tree:
    if images is None:
        return only_images(tree) or images_near(root)
    found = only_images(list_tree(images) if images.is_dir() else {images.parent: [images.name]})
    if not found:
        raise UserError(f"{images} holds no images. Pass --images the folder that does.")
    return found


class _Reader:
    """Gathers the records and problems of one source."""

    def __init__(self, format: type[LabelFormat], choices: Choices, finder: ImageFinder) -> None:
        self.format = format
        self.choices = choices
        self.finder = finder
        self.formats: dict[Path, LabelFormat] = {}  # opened once a folder
        self.records: dict[str, Record] = {}  # by image path
        self.problems: list[Problem] = []
        self._label_files: dict[str, Path] = {}

    def read(self, path: Path) -> None:
        if (folder := path.parent) not in self.formats:
            self.formats[folder] = self.format(folder, self.choices, self.finder)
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

        labelled = {stem_key(path.stem) for path in label_files}  # in any subset
        images = [image for image in self.finder.unpaired() if stem_key(image.stem) not in labelled]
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
        where = "" if self.format.file_per_image else f" of {image.name}"
        for annotation in filter(is_degenerate, record["annotations"]):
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
