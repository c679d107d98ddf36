"""Average precision, and what VOC07, VOC12 and COCO each mean by it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fsdet.errors import UserError
from fsdet.evaluation.matching import coco_choices, voc_choices
from fsdet.evaluation.overlap import Overlaps
from fsdet.evaluation.pairing import Truth

MetricName = Literal["voc07", "voc12", "coco"]


@dataclass(frozen=True)
class Metric:
    choices: Callable[[Overlaps, Truth], Overlaps]
    recall_points: np.ndarray | None  # None: the whole area under the curve
    iou_thresholds: tuple[float, ...] = (0.5,)
    max_detections: int | None = None  # of one class in one image


# The points are computed as the benchmarks compute them, since published figures include the
# rounding: VOC07's fourth is 0.30000000000000004, which a recall of exactly 0.3 misses.
METRICS: dict[str, Metric] = {
    "voc07": Metric(voc_choices, np.arange(0, 1.1, 0.1)),
    "voc12": Metric(voc_choices, None),
    "coco": Metric(
        coco_choices, np.linspace(0, 1, 101), tuple(np.linspace(0.5, 0.95, 10).tolist()), 100
    ),
}


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise UserError(f"There is no metric {name!r}. Choose from: {', '.join(METRICS)}.")
    return METRICS[name]


def average_precision(hits: np.ndarray, objects: int, recall_points: np.ndarray | None) -> float:
    """AP in [0, 1] of one class's detections: `hits` (N,) bool, from the best score down."""
    ranks = 1 + np.flatnonzero(hits)  # precision peaks, and recall grows, only at a hit
    found = np.arange(1, len(ranks) + 1)
    precision = found / ranks
    best_from_here_on = np.maximum.accumulate(precision[::-1])[::-1]
    if recall_points is None:
        return float(best_from_here_on.sum() / objects)
    first_reaching = np.searchsorted(found / objects, recall_points)
    return float(np.append(best_from_here_on, 0)[first_reaching].mean())
