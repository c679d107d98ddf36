"""Seeded labels and detections, in the files that peers read."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsdet.data.records import Record

# About as in DIOR, whose 23,463 images hold 192,472 objects.
CLASSES = tuple(f"class{number}" for number in range(20))
SIDE, _OBJECTS_AN_IMAGE = 800, 8.2


class Labelled(NamedTuple):
    name: str  # of the image
    objects: list[tuple[str, list[float]]]  # a class, and x1, y1, x2, y2


def from_record(record: Record, classes: Sequence[str]) -> Labelled:
    objects = [(a["name"], list(a["bbox"])) for a in record["annotations"] if a["name"] in classes]
    return Labelled(record["file_name"], objects)


def draw_labels(images: int) -> list[Labelled]:
    """Most images have few objects and some have many, of up to three classes."""
    rng, drawn = np.random.default_rng(0), []
    for number, count in enumerate(rng.geometric(1 / _OBJECTS_AN_IMAGE, images)):
        corners = rng.integers(SIDE - 100, size=(count, 2))
        boxes = np.hstack([corners, corners + rng.integers(10, 100, (count, 2))]).tolist()
        classes = (rng.integers(len(CLASSES)) + rng.integers(3, size=count)) % len(CLASSES)
        objects = [(CLASSES[place], box) for place, box in zip(classes, boxes, strict=True)]
        drawn.append(Labelled(f"{number:05}.jpg", objects))
    return drawn


def write_coco(
    path: Path, images: Sequence[Labelled], classes: Sequence[str] = CLASSES, side: int = SIDE
) -> Path:
    objects = [(number, *one) for number, image in enumerate(images, 1) for one in image.objects]
    content = {
        "info": {},
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "images": [
            {"id": number, "file_name": image.name, "width": side, "height": side}
            for number, image in enumerate(images, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": classes.index(name) + 1,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
            }
            for number, (image, name, (x1, y1, x2, y2)) in enumerate(objects, 1)
        ],
    }
    path.write_text(json.dumps(content))
    return path


def write_voc(folder: Path, images: Sequence[Labelled]) -> Path:
    """With the one list `trainval`."""
    for part in ("Annotations", "ImageSets/Main"):
        (folder / part).mkdir(parents=True)
    stems = [Path(image.name).stem for image in images]
    (folder / "ImageSets/Main/trainval.txt").write_text("\n".join(stems))
    size = f"<size><width>{SIDE}</width><height>{SIDE}</height><depth>3</depth></size>"
    for stem, image in zip(stems, images, strict=True):
        objects = "".join(
            f"<object><name>{name}</name><pose>Unspecified</pose><bndbox><xmin>{x1 + 1}</xmin>"
            f"<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
            for name, (x1, y1, x2, y2) in image.objects
        )
        text = f"<annotation><filename>{image.name}</filename>{size}\n{objects}</annotation>"
        (folder / "Annotations" / f"{stem}.xml").write_text(text)
    return folder


def write_coco_results(path: Path, images: Sequence[Labelled], each: int) -> Path:
    """`each` detections an image, around its objects. The nearer ones tend to score better."""
    rng, rows = np.random.default_rng(1), []
    for number, image in enumerate(images, 1):
        names, boxes = zip(*image.objects, strict=True)
        chosen, error = rng.integers(len(boxes), size=each), rng.random(each)
        found = np.array(boxes, float)[chosen]
        found[:, 2:] -= found[:, :2]
        found += error[:, None] * rng.uniform(-0.9, 0.9, (each, 4)) * np.tile(found[:, 2:], 2)
        scores = (1 - error) ** 4 * rng.uniform(0.5, 1, each)
        categories = np.array([CLASSES.index(name) + 1 for name in names])[chosen].tolist()
        rows += [
            {"image_id": number, "category_id": category, "bbox": box, "score": score}
            for category, box, score in zip(
                categories, found.round(2).tolist(), scores.tolist(), strict=True
            )
        ]
    path.write_text(json.dumps(rows))
    return path
