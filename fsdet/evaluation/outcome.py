"""All that one evaluation found, for printing, saving and the report."""

from dataclasses import dataclass
from functools import cached_property

from fsdet.evaluation.confusion import ConfusionTable, confusion_of
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class Outcome:
    source: str  # the model or file that the detections came from
    detections: Detections
    verdicts: Verdicts
    scores: Scores

    @cached_property
    def confusion(self) -> ConfusionTable:
        return confusion_of(self.verdicts, self.scores.thresholds)
