"""The worst misses and false alarms, each with its likely cause."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fsdet.data.records import Record
from fsdet.evaluation.columns import places_in_groups
from fsdet.evaluation.overlap import MIN_IOU, overlaps_of_any_class
from fsdet.evaluation.pairing import in_ranking_order
from fsdet.evaluation.quadrilaterals import areas
from fsdet.evaluation.verdicts import Verdicts

_NEAR_IOU = 0.1  # less overlap than this is chance


@dataclass(frozen=True, eq=False)
class Mistake:
    record: Record
    name: str  # the class that was missed, or wrongly claimed
    cause: str
    label: np.ndarray | None  # (4, 2): the object, if one is involved
    detection: np.ndarray | None  # (4, 2)
    score: float | None = None  # of a false alarm


class Mistakes:
    """Classes take turns in each list, so that a common one does not hide the rest."""

    def __init__(self, verdicts: Verdicts, thresholds: Mapping[str, float]) -> None:
        self._verdicts, self._names = verdicts, verdicts.names
        self._ranking, self._truth = verdicts.ranking, verdicts.truth
        self._records = in_ranking_order(verdicts.dataset)
        self._least = np.array([thresholds[name] for name in self._names])
        self._passes = self._ranking.scores >= self._least[self._ranking.classes]

    def misses(self, count: int) -> list[Mistake]:
        """Objects not found at the thresholds: the lowest scored first, then the largest."""
        truth, hits = self._truth, np.flatnonzero(self._verdicts.hits[0])
        found_by = np.full(len(truth.classes), -1)
        found_by[self._verdicts.matches[0, hits]] = hits
        scores = np.append(self._ranking.scores, -np.inf)[found_by]
        rows = np.lexsort((-areas(truth.polygons), scores))
        rows = rows[(truth.required & (scores < self._least[truth.classes]))[rows]]
        return [self._miss(row, found_by[row]) for row in _in_turns(rows, truth.classes, count)]

    def false_alarms(self, count: int) -> list[Mistake]:
        """The highest scored detections that found no object, of classes that the data has."""
        verdicts, classes = self._verdicts, self._ranking.classes
        in_data = classes < len(verdicts.dataset.classes)
        rows = np.flatnonzero(verdicts.counted[0] & ~verdicts.hits[0] & self._passes & in_data)
        return [self._false_alarm(row) for row in _in_turns(rows, classes, count)]

    def _miss(self, row: int, found_by: int) -> Mistake:
        ranking, truth = self._ranking, self._truth
        name, cause, detection = self._names[truth.classes[row]], "Nothing detected", None
        nearby = np.flatnonzero((ranking.images == truth.images[row]) & self._passes)
        if closest := self._closest(nearby, np.array([row])):
            other, _, iou = closest
            detection, claimed = ranking.polygons[other], self._names[ranking.classes[other]]
            if claimed != name:
                cause = f"Taken for {claimed} ({ranking.scores[other]:.2f})"
            else:
                cause = "Its box went to a neighbour" if iou > MIN_IOU else _misplaced(iou)
        if found_by >= 0 and not (closest and closest[2] > MIN_IOU):
            detection = ranking.polygons[found_by]
            cause = f"Scored only {np.floor(100 * ranking.scores[found_by]) / 100:.2f}"
        record = self._records[truth.images[row]]
        return Mistake(record, name, cause, truth.polygons[row], detection)

    def _false_alarm(self, row: int) -> Mistake:
        ranking, truth = self._ranking, self._truth
        name, cause, label = self._names[ranking.classes[row]], "Nothing labelled here", None
        nearby = np.flatnonzero((truth.images == ranking.images[row]) & ~truth.crowd)
        if closest := self._closest(np.array([row]), nearby):
            _, other, iou = closest
            label, actual = truth.polygons[other], self._names[truth.classes[other]]
            if actual != name:
                cause = f"Labelled {actual}"
            else:
                cause = "Second box on one object" if iou > MIN_IOU else _misplaced(iou)
        record, score = self._records[ranking.images[row]], float(ranking.scores[row])
        return Mistake(record, name, cause, label, ranking.polygons[row], score)

    def _closest(self, found: np.ndarray, true: np.ndarray) -> tuple[int, int, float] | None:
        """Of these detections and objects, the pair that overlaps most, and its IoU."""
        ranking, truth = self._ranking[found], self._truth[true]
        pairs = overlaps_of_any_class(ranking, truth, self._verdicts.dataset.boxes, _NEAR_IOU)
        agree = ranking.classes[pairs.detections] == truth.classes[pairs.objects]
        pairs = pairs[agree | (pairs.ious >= MIN_IOU)]
        if not len(pairs.ious):
            return None
        best = pairs.ious.argmax()
        return found[pairs.detections[best]], true[pairs.objects[best]], float(pairs.ious[best])


def _misplaced(iou: float) -> str:
    return f"Box is off (IoU {iou:.2f})"


def _in_turns(rows: np.ndarray, classes: np.ndarray, count: int) -> list[int]:
    """`count` of `rows`, in their order: each class's first, then each one's second, and so on."""
    chosen = places_in_groups(classes[rows]).argsort(kind="stable")[:count]
    return rows[np.sort(chosen)].tolist()
