"""Giving each class of a dataset one name."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from fsdet.data.names import class_key, is_background, resolve_names, tidy_name
from fsdet.data.records import Dataset, Problem, Record


def unify_spellings(dataset: Dataset, file: str) -> Dataset:
    """Complete `dataset.classes`, which holds what the source declares, from the labels.

    Declared classes keep their spelling and order. The others follow in alphabetical order,
    each in its commonest spelling.
    """
    counts = Counter(item["name"] for record in dataset.records for item in record["annotations"])
    by_count = sorted(counts, key=lambda name: (-counts[name], name))
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys([*dataset.classes, *sorted(by_count, key=_alphabetical)]):
        spellings[class_key(name)].append(name)
    problems = [
        Problem(file, f"{' and '.join(map(repr, names))} are read as one class, {names[0]!r}")
        for names in spellings.values()
        if len(names) > 1 and not is_background(names[0])
    ]
    dataset = replace(dataset, problems=dataset.problems + problems)
    mapping = {name: tidy_name(names[0]) for names in spellings.values() for name in names}
    return _respell(dataset, mapping)


def rename_classes(dataset: Dataset, rename: Mapping[str, str]) -> Dataset:
    """Apply `--rename OLD=NEW`. Classes that end with one name become one class."""
    resolve_names(rename, dataset.classes, dataset.source)
    new_names = {class_key(old): new for old, new in rename.items()}
    spellings: dict[str, str] = {}
    mapping = {}
    for old in dataset.classes:
        new = new_names.get(class_key(old), old)
        mapping[old] = spellings.setdefault(class_key(new), new)
    return _respell(dataset, mapping)


def name_every_object(dataset: Dataset, name: str) -> Dataset:
    """Apply `--class NAME`, which leaves background as it is."""
    return _respell(dataset, {old: old if is_background(old) else name for old in dataset.classes})


def set_background_apart(dataset: Dataset) -> Dataset:
    """Move the boxes of the class `background` from the objects to `Record["background"]`."""
    if not any(map(is_background, dataset.classes)):
        return dataset

    def parted(record: Record) -> Record:
        annotations = record["annotations"]
        background = [item["bbox"] for item in annotations if is_background(item["name"])]
        objects = [item for item in annotations if not is_background(item["name"])]
        return record | {"annotations": objects, "background": background} if background else record

    return replace(
        dataset,
        records=list(map(parted, dataset.records)),
        classes=tuple(filterfalse(is_background, dataset.classes)),
        novel=tuple(filterfalse(is_background, dataset.novel)),
        category_ids={k: v for k, v in dataset.category_ids.items() if not is_background(v)},
    )


def with_classes(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """The dataset with exactly these classes, in this spelling and order."""
    resolve_names(dataset.classes, classes, f"The benchmark in {dataset.source}")
    spellings = {class_key(name): name for name in classes}
    mapping = {name: spellings[class_key(name)] for name in dataset.classes}
    return replace(_respell(dataset, mapping), classes=tuple(classes))


def _respell(dataset: Dataset, mapping: Mapping[str, str]) -> Dataset:
    """`mapping` takes every name in the dataset to its class, and gives the classes' order."""

    def respelt(record: Record) -> Record:
        annotations = record["annotations"]
        return record | {"annotations": [a | {"name": mapping[a["name"]]} for a in annotations]}

    unchanged = all(old == new for old, new in mapping.items())
    return replace(
        dataset,
        records=dataset.records if unchanged else list(map(respelt, dataset.records)),
        classes=tuple(dict.fromkeys(mapping.values())),
        novel=tuple(dict.fromkeys(mapping[name] for name in dataset.novel)),
        category_ids={key: mapping[name] for key, name in dataset.category_ids.items()},
    )


def _alphabetical(name: str) -> str:
    """A sort key that all spellings share, under which A2 comes before A10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), class_key(name))
