"""Which objects train, and datasets with fewer classes."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fsdet.data.names import resolve_names
from fsdet.data.records import Annotation, Dataset, Record

log = logging.getLogger(__name__)


def is_degenerate(annotation: Annotation) -> bool:
    """Whether the box has no area: a point, a line, or a box that ends before it starts."""
    left, top, right, bottom = annotation["bbox"]
    if right <= left or bottom <= top:
        return True
    if "polygon" not in annotation:
        return False
    # Corners come in any order, so try each pairing of them as the two diagonals.
    x1, y1, x2, y2, x3, y3, x4, y4 = annotation["polygon"]
    return (
        abs((x1 - x3) * (y2 - y4) - (y1 - y3) * (x2 - x4)) < 1e-9
        and abs((x1 - x2) * (y3 - y4) - (y1 - y2) * (x3 - x4)) < 1e-9
        and abs((x1 - x4) * (y2 - y3) - (y1 - y4) * (x2 - x3)) < 1e-9
    )


def is_trainable(annotation: Annotation) -> bool:
    return not annotation.get("ignore") and not is_degenerate(annotation)


def distinct_objects(annotations: Iterable[Annotation]) -> list[Annotation]:
    """One image's objects, without the later copies of any that is listed twice."""
    first: dict[tuple, Annotation] = {}
    for annotation in annotations:
        if polygon := annotation.get("polygon"):  # whose corners come in any order
            corners = frozenset(zip(polygon[0::2], polygon[1::2], strict=True))
            first.setdefault((annotation["name"], corners), annotation)
        else:
            first.setdefault((annotation["name"], *annotation["bbox"]), annotation)
    return list(first.values())


def class_counts(dataset: Dataset) -> dict[str, int]:
    """How many objects of each class train, in the order of the classes."""
    counts = Counter(
        annotation["name"]
        for record in dataset.records
        for annotation in filter(is_trainable, record["annotations"])
    )
    return {name: counts[name] for name in dataset.classes}


def without_unlabelled(dataset: Dataset) -> Dataset:
    """Leave out the classes that the source declares and that have no object to train on."""
    if unlabelled := [name for name, count in class_counts(dataset).items() if not count]:
        log.warning("%s has no objects of %s.", dataset.source, ", ".join(unlabelled))
    return without_classes(dataset, unlabelled, keep_images=True)


def without_classes(dataset: Dataset, names: Iterable[str], keep_images: bool = False) -> Dataset:
    """Leave classes out. The images that this empties go too, unless `keep_images`."""
    dropped = set(resolve_names(names, dataset.classes, dataset.source))
    records: list[Record] = []
    for record in dataset.records:
        kept = [item for item in record["annotations"] if item["name"] not in dropped]
        if kept or keep_images or not record["annotations"] or record.get("background"):
            records.append(record | {"annotations": kept})
    return replace(
        dataset,
        records=records,
        classes=tuple(name for name in dataset.classes if name not in dropped),
        novel=tuple(name for name in dataset.novel if name not in dropped),
        held_out=(*dataset.held_out, *(name for name in dataset.classes if name in dropped)),
    )
