"""The two long-tailed sets, each as train, val and test."""

import random
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lxml import etree

from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset, Record
from fsdet.data.scenes import generate_fine_grained_scenes
from fsdet.data.selection import class_counts


def generated(folder: Path) -> dict[str, Dataset]:
    generate_fine_grained_scenes(folder, train=400, val=150, test=200)
    subsets = ("train", "val", "test")
    return {name: load_dataset(folder, "eval", subset=name, boxes="oriented") for name in subsets}


def cut_chips(folder: Path) -> dict[str, Dataset]:
    """`nwpu-chips`, a fifth of its training scenes held out, and the rest cut to a long tail."""
    whole = load_dataset(folder, "train", boxes="oriented")
    parts: dict[bool, list[Record]] = {True: [], False: []}
    for record in whole.records:
        labels = etree.parse(folder / "Annotations" / f"{record['image_id']}.xml")
        parts[zlib.crc32(labels.findtext("source/image", "").encode()) % 5 == 0].append(record)
    return {
        "train": long_tail(replace(whole, records=parts[False]), most=400, fewest=10),
        "val": replace(whole, records=parts[True]),
        "test": load_dataset(folder, "eval", boxes="oriented"),
    }


def long_tail(dataset: Dataset, most: int, fewest: int) -> Dataset:
    """Quotas that fall geometrically from the commonest class to the rarest.

    An object past its quota is ignored, never background. An image left without objects goes.
    """
    ranked = [name for name, _ in Counter(class_counts(dataset)).most_common()]
    step = (fewest / most) ** (1 / (len(ranked) - 1))
    left = {name: round(most * step**rank) for rank, name in enumerate(ranked)}
    records = []
    for record in random.Random(0).sample(dataset.records, len(dataset.records)):
        objects = []
        for item in record["annotations"]:
            left[item["name"]] -= 1
            objects.append(item | {"ignore": left[item["name"]] < 0})
        if not all(item["ignore"] for item in objects):
            records.append(record | {"annotations": objects})
    return replace(dataset, records=records, source=f"{dataset.source}, cut to a long tail")
