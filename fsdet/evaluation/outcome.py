"""All that one evaluation found, for printing, saving and the report."""

from dataclasses import dataclass
from functools import cached_property

from fsdet.evaluation.confusion import ConfusionTable, confusion_table
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class Outcome:
    source: str  # the model or file that the detections came from
    detections: Detections
    verdicts: Verdicts
    scores: Scores
    confusion_floor: float | None = None  # a score that the confusion table takes as its threshold

    @cached_property
    def confusion(self) -> ConfusionTable:
        least = self.scores.thresholds if self.confusion_floor is None else self.confusion_floor
        return confusion_table(self.detections, self.verdicts.dataset, least)
