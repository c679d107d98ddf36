"""From the NWPU chips, a folder with validation scenes, and their rest cut to a long tail.

OUT/chips links to the chips, with the lists train, val and test. OUT/long_tail.json is `train`.
"""

import argparse
import random
import sys
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

from lxml import etree

from fsdet.cli import console
from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts
from fsdet.files import refuse_existing, write_json, write_text

_LISTS = Path("ImageSets", "Main")


def hold_out(chips: Path, out: Path) -> None:
    """A fifth of the training scenes become `val`, each with all of its chips."""
    lists = {"train": [], "val": [], "test": (chips / _LISTS / "test.txt").read_text().split()}
    for stem in (chips / _LISTS / "trainval.txt").read_text().split():
        scene = etree.parse(chips / "Annotations" / f"{stem}.xml").findtext("source/image", "")
        lists["train" if zlib.crc32(scene.encode()) % 5 else "val"].append(stem)
    for name, stems in lists.items():
        write_text(out / _LISTS / f"{name}.txt", "".join(f"{stem}\n" for stem in stems))
    for name in ("Annotations", "JPEGImages", "labelTxt"):
        (out / name).symlink_to((chips / name).resolve())


def long_tail(dataset: Dataset, most: int, fewest: int) -> dict[str, Any]:
    """COCO labels with quotas that fall geometrically from the commonest class to the rarest.

    An object past its quota is a crowd, so never background. An image left without objects goes.
    """
    ranked = [name for name, _ in Counter(class_counts(dataset)).most_common()]
    step = (fewest / most) ** (1 / (len(ranked) - 1))
    left = {name: round(most * step**rank) for rank, name in enumerate(ranked)}
    images, annotations = [], []
    for number, record in enumerate(random.Random(0).sample(dataset.records, len(dataset.records))):
        objects = []
        for item in record["annotations"]:
            left[item["name"]] -= 1
            x1, y1, x2, y2 = item["bbox"]
            objects.append(
                {
                    "image_id": number,
                    "category_id": dataset.classes.index(item["name"]),
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "segmentation": [item["polygon"]],
                    "iscrowd": int(left[item["name"]] < 0),
                }
            )
        if not all(item["iscrowd"] for item in objects):
            images.append({"id": number, "file_name": Path(record["file_name"]).name})
            annotations += objects
    return {
        "images": images,
        "annotations": [{"id": number, **item} for number, item in enumerate(annotations)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(dataset.classes)],
    }


def run(args: argparse.Namespace) -> None:
    refuse_existing(args.out, overwrite=False)
    hold_out(args.chips, args.out / "chips")
    training = load_dataset(args.out / "chips", "train", subset="train", boxes="oriented")
    write_json(args.out / "long_tail.json", long_tail(training, most=400, fewest=10))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=Path)
    parser.add_argument("out", type=Path)
    sys.exit(console.run(lambda: run(parser.parse_args()), "chips"))
