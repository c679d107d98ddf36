"""Which class was mistaken for which."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.matching import UNMATCHED, coco_choices, match
from fsdet.evaluation.overlap import overlaps_of_any_class
from fsdet.evaluation.pairing import class_thresholds
from fsdet.evaluation.verdicts import Verdicts, judge


@dataclass(frozen=True, eq=False)
class ConfusionTable:
    classes: tuple[str, ...]
    # (C + 1, C + 1) int, true class by detected class. The last column holds the missed
    # objects, and the last row the detections on background.
    counts: np.ndarray
    has_background: bool = True  # on partial labels the last row is unknown, and left at 0

    def to_json(self) -> dict[str, Any]:
        return {"classes": list(self.classes), "counts": self.counts.tolist()}


def confusion_table(
    detections: Detections, dataset: Dataset, min_score: Mapping[str, float] | float = 0.5
) -> ConfusionTable:
    """Count what each object was detected as, among the detections that reach `min_score`."""
    # Naming the detected classes lets them differ from the data's, as a model's may.
    detected = list(dict.fromkeys(detections.classes.tolist()))
    return confusion_of(judge(detections, dataset, model_classes=detected), min_score)


def confusion_of(verdicts: Verdicts, min_score: Mapping[str, float] | float) -> ConfusionTable:
    """The diagonal is what recall counts, and the rest of a class's column its false alarms.

    An object that was not found goes to its best-scoring false alarm of another class, at IoU 0.5.
    """
    names, ranking, truth = verdicts.names, verdicts.ranking, verdicts.truth
    passes = ranking.scores >= np.array(class_thresholds(min_score, names))[ranking.classes]
    is_missed = truth.required.copy()
    is_missed[verdicts.matches[0, passes & verdicts.hits[0]]] = False
    found, missed = truth[truth.required & ~is_missed], truth[is_missed]
    wrong = ranking[passes & (verdicts.matches[0] == UNMATCHED)]

    pairs = overlaps_of_any_class(wrong, missed, verdicts.dataset.boxes)
    pairs = pairs[wrong.classes[pairs.detections] != missed.classes[pairs.objects]]
    matches = match(coco_choices(pairs, missed), missed, len(wrong.classes))
    is_mistaken = matches != UNMATCHED

    nothing = len(names)
    taken_for = np.full(len(missed.classes), nothing)
    taken_for[matches[is_mistaken]] = wrong.classes[is_mistaken]
    counts = np.zeros((nothing + 1, nothing + 1), dtype=int)
    np.add.at(counts, (found.classes, found.classes), 1)
    np.add.at(counts, (missed.classes, taken_for), 1)
    if has_background := verdicts.dataset.coverage == "complete":
        # Nobody looked for a class that only the detector has.
        in_data = wrong.classes < len(verdicts.dataset.classes)
        np.add.at(counts, (nothing, wrong.classes[~is_mistaken & in_data]), 1)
    return ConfusionTable(names, counts, has_background)
