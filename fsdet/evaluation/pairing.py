"""Lining detections up with a dataset: which image, which class, and what is really there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from fsdet.data.names import class_key, index_by_key
from fsdet.data.polygons import object_polygons
from fsdet.data.records import BoxKindName, Dataset, Record
from fsdet.errors import UserError
from fsdet.evaluation.columns import distinct
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.image_names import image_positions


@dataclass(frozen=True)
class Truth:
    """A dataset's M objects."""

    images: np.ndarray  # (M,) int
    classes: np.ndarray  # (M,) int
    polygons: np.ndarray  # (M, 4, 2)
    difficult: np.ndarray  # (M,) bool
    crowd: np.ndarray  # (M,) bool: an annotation's `ignore`
    hull_only: np.ndarray  # (M,) bool: drawn upright, so the polygon is only the object's hull

    def __getitem__(self, rows: np.ndarray) -> "Truth":
        return Truth(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def required(self) -> np.ndarray:
        """(M,) bool: the objects that it is a miss not to find."""
        return ~(self.difficult | self.crowd)


@dataclass(frozen=True)
class Ranking:
    """N detections from the best score down, with images and classes numbered as in `Truth`."""

    images: np.ndarray  # (N,) int
    classes: np.ndarray  # (N,) int
    scores: np.ndarray  # (N,) float
    polygons: np.ndarray  # (N, 4, 2)

    def __getitem__(self, rows: np.ndarray) -> "Ranking":
        return Ranking(
            self.images[rows], self.classes[rows], self.scores[rows], self.polygons[rows]
        )


def line_up(
    detections: Detections, dataset: Dataset, model_classes: Sequence[str] | None = None
) -> tuple[tuple[str, ...], Ranking, Truth]:
    """Number the images and classes of both sides alike.

    Returns the class names (the dataset's, then any that only the detector has), the
    detections and the objects.
    """
    if not (np.isfinite(detections.scores).all() and np.isfinite(detections.polygons).all()):
        raise UserError("Some detections have a score or a corner that is not a finite number.")
    records = in_ranking_order(dataset)
    class_names, class_rows = distinct(detections.classes)

    names = _all_classes(class_names, dataset, model_classes)
    index = index_by_key(names)
    images = image_positions(detections, records, dataset.source)
    classes = np.array([index[class_key(name)] for name in class_names], dtype=int)[class_rows]
    ranking = Ranking(images, classes, detections.scores, detections.polygons)
    order = np.lexsort((images, -detections.scores))
    return names, ranking[order], _truth(records, index, dataset.boxes)


def in_ranking_order(dataset: Dataset) -> list[Record]:
    """The records as `line_up` numbers them: in pycocotools' order where they have COCO ids."""
    return sorted(dataset.records, key=lambda record: record.get("coco_id", 0))


def class_thresholds(thresholds: Mapping[str, float] | float, names: Sequence[str]) -> list[float]:
    """One for each of `names`, from one for all or one by class. A class without one has 0."""
    if not isinstance(thresholds, Mapping):
        return [thresholds] * len(names)
    by_key = {class_key(name): threshold for name, threshold in thresholds.items()}
    return [by_key.get(class_key(name), 0.0) for name in names]


def _all_classes(
    detected: Sequence[str], dataset: Dataset, model_classes: Sequence[str] | None
) -> tuple[str, ...]:
    known = index_by_key(dataset.classes)
    detector = {class_key(name): name for name in (*detected, *(model_classes or ()))}
    if "" in detector:
        raise UserError("Some detections have no class. Name it, or remove them.")
    extra = [name for key, name in detector.items() if key not in known]
    labelled = {item["name"] for record in dataset.records for item in record["annotations"]}
    undetected = sorted(name for name in labelled if class_key(name) not in detector)
    # An extra class is harmless unless it may be another spelling of one that got nothing.
    if extra and undetected and model_classes is None:
        raise UserError(
            f"{dataset.source} has no class {', '.join(map(repr, extra))}, and nothing was "
            f"detected as {', '.join(map(repr, undetected))}. Join two names of one class with "
            "--rename OLD=NEW, or remove the unknown classes from the detections."
        )
    return (*dataset.classes, *extra)


def _truth(records: Sequence[Record], index: dict[str, int], boxes: BoxKindName) -> Truth:
    objects = [item for record in records for item in record["annotations"]]
    return Truth(
        images=np.repeat(np.arange(len(records)), [len(r["annotations"]) for r in records]),
        classes=np.array([index[class_key(item["name"])] for item in objects], dtype=int),
        polygons=object_polygons(objects, boxes),
        difficult=np.array([item["difficult"] for item in objects], dtype=bool),
        crowd=np.array([item.get("ignore", False) for item in objects], dtype=bool),
        hull_only=np.array([item.get("hull_only", False) for item in objects], dtype=bool),
    )
