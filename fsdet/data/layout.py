"""Finding what a folder holds: label files and their format, lists, and images."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fsdet.data.formats import FORMATS
from fsdet.data.formats.base import LabelFormat
from fsdet.data.image_files import is_image, is_image_folder
from fsdet.data.records import BoxKindName
from fsdet.data.subsets import standard_subset
from fsdet.errors import UserError

MAX_FILES = 2_000_000
_HEAD_BYTES = 2**16
_LABEL_FOLDER = re.compile(r"label|annotation|ground truth|.* bounding boxes", re.IGNORECASE)
# What lies among label files: notes, GDAL's sidecars, and COCO's lists of unlabelled images.
_NOT_LABELS = re.compile(r"(classes|readme|license)\.txt|.*\.aux\.xml|image_info.*\.json")

Tree = dict[Path, list[str]]  # the names of the files in each folder


@dataclass(frozen=True)
class LabelFiles:
    format: type[LabelFormat]
    paths: list[Path]


def list_tree(root: Path) -> Tree:
    """Everything under `root` that is not hidden, in a fixed order. Links are followed."""
    tree: Tree = {}
    visited, count = set(), 0
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(filter(_is_visible, subfolders))
        tree[Path(folder)] = sorted(filter(_is_visible, names))
        if (count := count + len(names)) > MAX_FILES:
            raise UserError(
                f"{root} holds over {MAX_FILES:,} files. Name the dataset's own folder."
            )
    return tree


def find_label_files(data: Path, tree: Tree, boxes: BoxKindName) -> LabelFiles:
    """The label files in `tree`, of the format that best gives this kind of box."""
    groups = list(_groups(tree))
    found = [_recognise(group) for group in groups]
    formats = [format for format in FORMATS if format in found]
    if not formats:
        known = ", ".join(sorted(format.name for format in FORMATS))
        raise UserError(f"{data} holds no labelled object in a known format ({known}).")
    chosen = next((format for format in formats if format.boxes == boxes), formats[0])
    if boxes == "oriented" and chosen.boxes == "upright":
        raise UserError(
            f"{data} has only upright boxes ({chosen.name}). "
            "An oriented model needs oriented labels; an upright one takes these."
        )

    # Files that are all empty or broken show no format, but their place does: labels/val
    # holds what labels/train holds.
    pairs = list(zip(groups, found, strict=True))
    places = {_place(group[0]) for group, format in pairs if format is chosen}
    paths = [
        path
        for group, format in pairs
        if format is chosen or (not format and chosen.file_per_image and _place(group[0]) in places)
        for path in group
    ]
    return LabelFiles(chosen, paths)


def find_lists(root: Path, tree: Tree, wanted: str | None) -> list[Path]:
    """The lists of images: the standard ones, and the one that is `wanted`."""
    return [
        folder / name
        for folder, names in tree.items()
        if folder == root or folder.name.lower() in ("imagesets", "main")
        for name in names
        if _is_standard_list(name.lower()) or (wanted and name.lower() == f"{wanted.lower()}.txt")
    ]


def images_near(folder: Path) -> Tree:
    """The images in a folder of labels, or in the usual folders in and beside it."""
    folder = folder.resolve()
    places = [folder]
    # Climb out of folders such as labels/train, but never out of the dataset.
    for parent in folder.parents:
        if not (_LABEL_FOLDER.match(places[-1].name) or standard_subset(places[-1].name)):
            break
        places.append(parent)
    images = only_images({folder: _names(folder)})
    for place in places:
        for name in _names(place):
            if is_image_folder(name) or standard_subset(name):
                images |= only_images(list_tree(place / name))
    return images


def only_images(tree: Tree) -> Tree:
    images = {folder: list(filter(is_image, names)) for folder, names in tree.items()}
    return {folder: names for folder, names in images.items() if names}


def _names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("[!.]*"))


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _groups(tree: Tree) -> Iterator[list[Path]]:
    """Files that would share a format: a folder's files of one suffix, or one whole-set file."""
    file_per_image = {format.suffix: format.file_per_image for format in FORMATS}
    for folder, names in tree.items():
        for suffix, together in file_per_image.items():
            paths = [folder / name for name in names if _may_hold_labels(name.lower(), suffix)]
            if not together:
                yield from ([path] for path in paths)
            elif paths:
                yield paths


def _may_hold_labels(name: str, suffix: str) -> bool:
    return name.endswith(suffix) and not _NOT_LABELS.fullmatch(name) and not _is_standard_list(name)


def _is_standard_list(name: str) -> bool:
    return name.endswith(".txt") and standard_subset(name.removesuffix(".txt")) is not None


def _recognise(paths: list[Path]) -> type[LabelFormat] | None:
    for path in paths:
        head = _head(path)
        for format in FORMATS:
            if path.suffix.lower() == format.suffix and format.signature.search(head):
                return format
    return None


def _head(path: Path) -> str:
    """The ASCII near a file's start, with `?` for the rest: enough for a signature."""
    try:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    text = head.decode("ascii", "replace").replace("\ufffd", "?")
    return text.lstrip("?").replace("\0", "").replace("\r", "\n")


def _place(path: Path) -> tuple[str, ...]:
    """A file's folder and suffix, whichever subset it is in."""
    folders = ("" if standard_subset(part) else part for part in path.parent.parts)
    return (*folders, path.suffix.lower())
