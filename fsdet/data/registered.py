"""Names such as `dior_trainval_all1_10shot_seed3`, parsed and read on demand."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from fsdet.data.benchmarks import BENCHMARKS, Benchmark
from fsdet.data.formats.base import Choices
from fsdet.data.names import class_key
from fsdet.data.reading import read_labels
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.selection import without_classes
from fsdet.data.shots import draw_shots, read_shot_list
from fsdet.data.spelling import with_classes
from fsdet.data.subsets import Purpose, choose_subsets
from fsdet.errors import UserError

NAME_FORM = "<benchmark>[_<subset>][_{base,novel,all}<split>][_<K>shot[_seed<S>]]"
_NAME = re.compile(
    r"(?P<benchmark>[a-z0-9]+)"
    r"(?:_(?P<subset>trainval|train|val|test))?"
    r"(?:_(?P<part>base|novel|all)(?P<split>\d{1,9}))?"
    r"(?:_(?P<shots>\d{1,9})shot(?:_seed(?P<seed>\d{1,20}))?)?"
)


@dataclass(frozen=True)
class RegisteredName:
    text: str
    benchmark: Benchmark
    subset: str | None
    part: str | None  # which classes: base, novel or all
    split: int | None
    novel: tuple[str, ...]  # the split's, in the benchmark's order
    shots: int | None
    seed: int | None  # None takes the published lists

    @property
    def classes(self) -> tuple[str, ...]:
        """The base classes, then the novel ones, as surgery numbers a model's."""
        base = tuple(name for name in self.benchmark.classes if name not in self.novel)
        return {"base": base, "novel": self.novel}.get(self.part or "", base + self.novel)

    @property
    def is_for_scoring(self) -> bool:
        return self.subset in ("val", "test")


def parse_name(text: str) -> RegisteredName | None:
    """What the name asks for; None if it is not a benchmark's."""
    match = _NAME.fullmatch(text.lower())
    if not match or match["benchmark"] not in BENCHMARKS:
        return None
    benchmark = BENCHMARKS[match["benchmark"]]
    split, shots, seed = (
        int(digits) if digits else None for digits in match.group("split", "shots", "seed")
    )
    if split is not None and not 1 <= split <= len(benchmark.splits):
        raise UserError(f"{text}: {match['benchmark']} has splits 1 to {len(benchmark.splits)}.")
    novel = tuple(
        name for name in benchmark.classes if split and name in benchmark.splits[split - 1]
    )
    return RegisteredName(
        text, benchmark, match["subset"], match["part"], split, novel, shots, seed
    )


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS") or "datasets").expanduser()


def read_registered(
    name: RegisteredName,
    purpose: Purpose,
    subset: str | None,
    images: Path | None,
    boxes: BoxKindName,
) -> Dataset:
    if subset and name.subset and subset != name.subset:
        raise UserError(f"{name.text} already names a subset. Leave --subset {subset} out.")
    # Shots come from the training images, also when they are only inspected.
    reading_for = "train" if name.shots is not None and purpose == "inspect" else purpose
    dataset = _read_subset(name.benchmark, reading_for, name.subset or subset, images, boxes)
    dataset = replace(dataset, source=f"{name.text} in {dataset.source}")
    dataset = with_classes(dataset, replace(name, part="all").classes)
    dataset = replace(dataset, novel=name.novel, split=name.split)

    # False alarms count on every test image, also on one that holds only other classes.
    left_out = set(dataset.classes) - set(name.classes)
    dataset = without_classes(dataset, left_out, purpose == "eval" or name.is_for_scoring)
    if name.shots is None or any(problem.fatal for problem in dataset.problems):
        return dataset
    if name.seed is not None:
        return draw_shots(dataset, name.shots, name.seed)
    return read_shot_list(dataset, _published_lists(name), name.shots, seed=0)


def _read_subset(
    benchmark: Benchmark,
    purpose: Purpose,
    subset: str | None,
    images: Path | None,
    boxes: BoxKindName,
) -> Dataset:
    folder = _find_folder(benchmark)
    if not (step := benchmark.hold_out):
        return read_labels(folder, purpose, subset, images, Choices(boxes))

    dataset = read_labels(folder, purpose, "all", images, Choices(boxes))
    names = choose_subsets(folder, ("train", "val"), purpose, subset)
    if len(names) != 1:
        return dataset
    held_out = {
        record["image_id"]
        for record in dataset.records
        if (stem := Path(record["file_name"]).stem).isdecimal() and int(stem) % step == 0
    }
    records = [r for r in dataset.records if (r["image_id"] in held_out) == (names == ["val"])]
    return replace(dataset, records=records, source=f"{dataset.source}, our own {names[0]} scenes")


def _find_folder(benchmark: Benchmark) -> Path:
    root = datasets_root()
    present = {class_key(path.name): path for path in root.glob("*") if path.is_dir()}
    for name in benchmark.folders:
        if class_key(name) in present:
            return present[class_key(name)]
    raise UserError(
        f"{root / benchmark.folders[0]} does not exist. Unpack the download there, or set "
        "DETECTRON2_DATASETS to the folder that holds it."
    )


def _published_lists(name: RegisteredName) -> Path:
    cure = f"use {name.text}_seed0 to draw shots by a seed"
    if not name.benchmark.shot_lists:
        raise UserError(f"{name.text} asks for published shot lists, and there are none: {cure}.")
    folder = datasets_root() / "shot-lists" / name.benchmark.shot_lists
    if not folder.is_dir():
        raise UserError(
            f"{name.text} takes the published shot lists, but {folder} does not exist. "
            f"Put G-FSDet's benchmark_{name.shots}shot folder there, or {cure}."
        )
    return folder
