"""Small datasets and detections, written by hand or drawn from a seed."""

import numpy as np

from fsdet.data.polygons import box_corners
from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections, hulls

CLASSES = ("plane", "ship", "tank")
BOX = [10, 10, 30, 30]
FAR = [60, 60, 80, 80]


def corners(shape):
    """Four corners (4, 2), from those or from an upright box."""
    return box_corners(shape)[0] if np.size(shape) == 4 else np.reshape(shape, (4, 2))


def thing(name, shape, **flags):
    polygon = corners(shape)
    box = hulls(polygon[None])[0].tolist()
    return {"name": name, "bbox": box, "polygon": [*polygon.flat], "difficult": False, **flags}


def dataset_of(images, classes=CLASSES, **fields):
    records = [
        {"image_id": image, "file_name": f"/data/{image}.jpg", "annotations": things}
        for image, things in images.items()
    ]
    return Dataset("the data", records, classes, **fields)


def detections_of(*rows):
    return Detections.from_rows((*row[:3], corners(row[3])) for row in rows)


def random_case(seed, boxes="upright", flag="difficult"):
    """Crowded objects and noisy copies of them, on a grid, so that scores and overlaps tie."""
    rng = np.random.default_rng(seed)

    def shape(x, y, width, height, angle):
        box = corners([x, y, x + width, y + height])
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        return box if boxes == "upright" else (box - box.mean(axis=0)) @ turn + box.mean(axis=0)

    images, rows = {}, []
    for image in "abcde":
        images[image] = []
        for _ in range(rng.integers(16)):
            name = str(rng.choice(CLASSES))
            box, angle = rng.integers([0, 0, 6, 6], [8, 8, 13, 13]), rng.uniform(0, 3)
            images[image].append(thing(name, shape(*box, angle), **{flag: rng.random() < 0.2}))
            for _ in range(rng.integers(4)):
                copy = shape(*(box + rng.integers(-1, 2, 4)), angle + rng.normal(0, 0.2))
                guess = name if rng.random() < 0.8 else str(rng.choice(CLASSES))
                rows.append((image, guess, rng.integers(20) / 20, copy))
    return detections_of(*rows)[rng.permutation(len(rows))], dataset_of(images, boxes=boxes)


def assert_same(a, b):
    assert a.images.tolist() == b.images.tolist()
    assert a.classes.tolist() == b.classes.tolist()
    assert a.scores.tolist() == b.scores.tolist()
    np.testing.assert_allclose(a.polygons, b.polygons, atol=0.0051)
