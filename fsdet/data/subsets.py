"""The subsets of a source, which are lists of images or subfolders, and which one a job takes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.parsing import read_lines
from fsdet.data.image_files import image_stem, stem_key
from fsdet.errors import UserError

Purpose = Literal["train", "eval", "inspect"]

_STANDARD = {name: name for name in ("trainval", "train", "val", "test")}
_STANDARD |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
# What COCO, Ultralytics and VisDrone put around those words.
_AROUND = re.compile(r"20\d\d$|^autosplit_|^visdrone\d*-det-|(?<=-test)-dev$")


class NoLabels(UserError):
    """What was asked for has no labels at all, as opposed to faulty ones."""


@dataclass
class Subset:
    label_files: list[Path] = field(default_factory=list)
    list_file: Path | None = None
    unlabelled: list[str] = field(default_factory=list)  # stems that only the list has
    images: dict[Path, Path] = field(default_factory=dict)  # a data.yaml's, by label file
    absent: list[str] = field(default_factory=list)  # folders and lists that a data.yaml names


def standard_subset(name: str) -> str | None:
    """`val` for `Validation` or `val2017`, and so on; None for any other name."""
    return _STANDARD.get(_AROUND.sub("", name.lower()))


def subset_of(words: Sequence[str]) -> str | None:
    """The standard subset that the last such word of a path stands for."""
    return next(filter(None, map(standard_subset, reversed(words))), None)


def file_words(path: Path) -> list[str]:
    """The words in the name of a whole-set file, such as `instances_val2017.json`."""
    return re.split(r"[\W_]+", path.stem)


def folder_subsets(root: Path, label_files: list[Path], file_per_image: bool) -> dict[str, Subset]:
    """A subset for each subfolder, and for each file that labels a whole set."""
    subsets: dict[str, Subset] = defaultdict(Subset)
    depth = len(root.parts)
    for path in label_files:
        parts = words = path.parts[depth:-1]
        if not file_per_image:
            parts, words = (*parts, path.stem), (*parts, *file_words(path))
        for name in _subset_names(parts, words):
            subsets[name].label_files.append(path)
    return {
        name: subset
        for name, subset in subsets.items()
        if standard_subset(name) or len(subset.label_files) < len(label_files)
    }


@lru_cache
def _subset_names(parts: tuple[str, ...], words: tuple[str, ...]) -> set[str]:
    others = {part.lower() for part in parts if not standard_subset(part)}
    return others | ({standard} if (standard := subset_of(words)) else set())


def listed_subsets(lists: Iterable[Path], label_files: list[Path]) -> dict[str, Subset]:
    """A subset for each list of images."""
    by_stem = defaultdict(list)
    for path in label_files:
        by_stem[stem_key(path.stem)].append(path)
    subsets: dict[str, Subset] = {}
    for list_file in lists:
        name, subset = subset_name(list_file.stem), Subset(list_file=list_file)
        if name in subsets:
            raise UserError(
                f"{subsets[name].list_file} and {list_file} both list the subset {name}. "
                "Remove one, or name a folder that holds only one."
            )
        for line in dict.fromkeys(parse_file(list_file, read_lines)):
            found = by_stem.get(stem_key(stem := image_stem(line)), [])
            if len(found) > 1:  # as where train/ and val/ both count from 0
                found = _nearest(found, line)
                found = [path for path in found if subset_of(path.parts) == name] or found
            subset.label_files += found
            if not found:
                subset.unlabelled.append(stem)
        # Benchmarks withhold the labels of val and test. A training list without any is a fault.
        if subset.label_files or name not in ("val", "test"):
            subsets[name] = subset
    return subsets


def _nearest(label_files: list[Path], line: str) -> list[Path]:
    """The files whose paths have most of the folders that a list's line gives."""
    folders = set(line.replace("\\", "/").split("/")[:-1])
    shared = [len(folders.intersection(path.parts)) for path in label_files]
    return [path for path, count in zip(label_files, shared, strict=True) if count == max(shared)]


def subset_name(name: str) -> str:
    return standard_subset(name) or name.lower()


def choose_subsets(
    data: Path,
    labelled: Collection[str],
    purpose: Purpose,
    wanted: str | None,
    unfit: Collection[str] = (),
) -> list[str]:
    """Which of the `labelled` subsets to take, never an `unfit` one. None means the whole."""
    if wanted:
        name = subset_name(wanted)
        if name == "all":
            return []
        options = [[name], ["train", "val"]] if name == "trainval" else [[name]]
    elif purpose == "inspect" or not any(map(standard_subset, labelled)):
        return []
    elif purpose == "train":
        has_test = "test" in labelled and "test" not in unfit
        options = [["trainval"], ["train", "val"] if has_test else ["train"], ["train"]]
    else:
        options = [["test"], ["val"]]

    for names in options:
        if all(name in labelled and name not in unfit for name in names):
            return names
    missing = repr(wanted) if wanted else "to train on" if purpose == "train" else "to score on"
    raise NoLabels(
        f"{data} has no labelled subset {missing}. "
        f"Pass --subset with one of: {', '.join([*sorted(labelled), 'all'])}."
    )
