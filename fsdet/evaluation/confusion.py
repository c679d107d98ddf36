"""Which class was mistaken for which."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.matching import UNMATCHED, coco_choices, match
from fsdet.evaluation.overlap import overlaps_of_any_class
from fsdet.evaluation.pairing import class_thresholds, line_up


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
    """Count what each object was detected as, among the detections that reach `min_score`.

    An object goes to its best-scoring detection of any class at IoU 0.5; a second one counts
    as background. Difficult objects and crowds are left out, with the detections on them.
    """
    # Naming the detected classes lets them differ from the data's, as a model's may.
    detected = list(dict.fromkeys(detections.classes.tolist()))
    names, ranking, truth = line_up(detections, dataset, detected)
    least = np.array(class_thresholds(min_score, names))
    ranking = ranking[ranking.scores >= least[ranking.classes]]
    overlaps = overlaps_of_any_class(ranking, truth, dataset.boxes)
    matches = match(coco_choices(overlaps, truth), truth, len(ranking.classes))
    matched = matches != UNMATCHED

    nothing = len(names)
    detected_as = np.full(len(truth.classes), nothing)
    detected_as[matches[matched]] = ranking.classes[matched]
    counts = np.zeros((nothing + 1, nothing + 1), dtype=int)
    np.add.at(counts, (truth.classes[truth.required], detected_as[truth.required]), 1)
    if has_background := dataset.coverage == "complete":
        np.add.at(counts, (nothing, ranking.classes[~matched]), 1)
    return ConfusionTable(names, counts, has_background)
