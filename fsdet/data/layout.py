"""Finding what a folder holds: label files and their format, lists, and images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fsdet.data.formats import FORMATS
from fsdet.data.formats.base import LabelFormat
from fsdet.data.image_files import is_image, is_image_folder
from fsdet.data.records import BoxKindName
from fsdet.data.subsets import NoLabels, standard_subset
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
    left_out: Sequence[Path] = ()  # in other formats, and of images that `paths` do not label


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
    pairs = [pair for paths in _by_folder_and_suffix(tree) for pair in _groups(paths)]
    found = {format for _, format in pairs}
    formats = [format for format in FORMATS if format in found]
    if not formats and data.is_file():
        # A file named outright can hear from its suffix's one reader what is wrong with it.
        fitting = [format for format in FORMATS if data.suffix.lower() in format.suffixes]
        if len(fitting) == 1:
            return LabelFiles(fitting[0], [data])
    if not formats:
        known = ", ".join(sorted((format.name for format in FORMATS), key=str.lower))
        raise NoLabels(f"{data} holds no labelled object in a known format ({known}).")
    chosen = next((format for format in formats if format.boxes == boxes), formats[0])

    # labels/val holds what labels/train holds, even if its files are all empty or broken, or its
    # first shows another kind of shape.
    places = {_place(group[0]) for group, format in pairs if format is chosen}
    paths = [
        path
        for group, format in pairs
        if format is chosen
        or (
            chosen.file_per_image
            and (not format or format.file_per_image)
            and _place(group[0]) in places
        )
        for path in group
    ]
    others = [g for g, format in pairs if format and format is not chosen and format.file_per_image]
    stems = {path.stem for path in paths} if others and chosen.file_per_image else None
    left_out = [path for group in others for path in group if stems and path.stem not in stems]
    return LabelFiles(chosen, paths, left_out)


def recognise(path: Path) -> type[LabelFormat] | None:
    head, suffix = _head(path), path.suffix.lower()
    fitting = (format for format in FORMATS if suffix in format.suffixes)
    return next((format for format in fitting if format.signature.search(head)), None)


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


def _by_folder_and_suffix(tree: Tree) -> Iterator[list[Path]]:
    suffixes = tuple({suffix for format in FORMATS for suffix in format.suffixes})
    for folder, names in tree.items():
        by_suffix = defaultdict(list)
        for name in names:
            if (lower := name.lower()).endswith(suffixes) and _may_hold_labels(folder, name):
                by_suffix[lower.rpartition(".")[2]].append(folder / name)
        yield from by_suffix.values()


def _groups(paths: list[Path]) -> Iterator[tuple[list[Path], type[LabelFormat] | None]]:
    """Each whole-set file alone. The first file for one image speaks for all the others."""
    unknown = []
    for position, path in enumerate(paths):
        if not (format := recognise(path)):
            unknown.append(path)
        elif format.file_per_image:
            yield unknown + paths[position:], format
            return
        else:
            yield [path], format
    if unknown:
        yield unknown, None


def _may_hold_labels(folder: Path, name: str) -> bool:
    if _is_standard_list(name.lower()):
        return recognise(folder / name) is not None  # the labels of an image such as test.tif
    return not _NOT_LABELS.fullmatch(name.lower())


def _is_standard_list(name: str) -> bool:
    return name.endswith(".txt") and standard_subset(name.removesuffix(".txt")) is not None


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
