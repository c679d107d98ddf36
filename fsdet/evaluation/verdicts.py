"""Which detections are right and which objects were found: what every figure is counted from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsdet.collector import collector_paused
from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.matching import UNMATCHED, match
from fsdet.evaluation.metrics import MetricName, metric_named
from fsdet.evaluation.overlap import find_overlaps
from fsdet.evaluation.pairing import Ranking, Truth, line_up
from fsdet.evaluation.tallies import Curve


@dataclass(frozen=True, eq=False)
class Verdicts:
    """N detections against a dataset, at each of a metric's T IoU thresholds, 0.5 first."""

    dataset: Dataset
    metric: MetricName
    model_classes: Sequence[str] | None
    names: tuple[str, ...]  # the dataset's classes, then any that only the detector has
    ranking: Ranking
    truth: Truth
    matches: np.ndarray  # (T, N) int: each detection's row of `truth`, or `UNMATCHED`

    @cached_property
    def hits(self) -> np.ndarray:
        """(T, N) bool: the detections that found a required object."""
        return np.append(self.truth.required, False)[self.matches]  # `UNMATCHED` is the last

    @cached_property
    def counted(self) -> np.ndarray:
        """(T, N) bool: the detections that are right or wrong, so not on a difficult object."""
        return self.hits | (self.matches == UNMATCHED)

    @cached_property
    def objects(self) -> list[int]:
        """How many required objects each class has."""
        classes = self.truth.classes[self.truth.required]
        return np.bincount(classes, minlength=len(self.names)).tolist()

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each class's rows of `ranking`."""
        return [np.flatnonzero(self.ranking.classes == c) for c in range(len(self.names))]

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """By class, at IoU 0.5."""
        images = len(self.dataset.records)
        is_complete = self.dataset.coverage == "complete" and images > 0
        curves = {}
        for name, rows, objects in zip(self.names, self.members, self.objects, strict=True):
            rows = rows[self.counted[0, rows]]
            # Nobody looked for a class that only the model has.
            is_labelled = is_complete and name in self.dataset.classes
            scores, hits = self.ranking.scores[rows], self.hits[0, rows]
            curves[name] = Curve(scores, hits, objects, images, is_labelled)
        return curves


@collector_paused()
def judge(
    detections: Detections,
    dataset: Dataset,
    metric: MetricName = "voc07",
    model_classes: Sequence[str] | None = None,
) -> Verdicts:
    rules = metric_named(metric)
    names, ranking, truth = line_up(detections, dataset, model_classes)
    choices = rules.choices(find_overlaps(ranking, truth, dataset.boxes), truth)
    matches = [
        match(choices[choices.ious >= threshold], truth, len(detections))
        for threshold in rules.iou_thresholds
    ]
    return Verdicts(dataset, metric, model_classes, names, ranking, truth, np.stack(matches))
