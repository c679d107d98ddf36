"""What a score threshold lets through: recall, precision and false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Tally:
    """Counts at IoU 0.5, of one class or several together. Rates are in percent."""

    objects: int
    found: int
    false_alarms: int | None  # None where the labels cannot tell a false alarm from a find
    images: int

    @property
    def recall(self) -> float | None:
        return 100 * self.found / self.objects if self.objects else None

    @property
    def precision(self) -> float | None:
        if self.false_alarms is None or not self.found + self.false_alarms:
            return None
        return 100 * self.found / (self.found + self.false_alarms)

    @property
    def false_alarms_per_image(self) -> float | None:
        return self.false_alarms / self.images if self.false_alarms is not None else None

    @classmethod
    def pool(cls, tallies: Sequence[Self]) -> Self:
        """Several classes on the same images, with every object weighing the same."""
        known = [tally.false_alarms for tally in tallies if tally.false_alarms is not None]
        return cls(
            objects=sum(tally.objects for tally in tallies),
            found=sum(tally.found for tally in tallies),
            false_alarms=sum(known) if known else None,
            images=max((tally.images for tally in tallies), default=0),
        )

    def to_json(self) -> dict[str, float | None]:
        return {
            "recall": self.recall,
            "precision": self.precision,
            "false_alarms_per_image": self.false_alarms_per_image,
        }


@dataclass(frozen=True, eq=False)
class Curve:
    """One class's N detections from the best score down, without those on difficult objects."""

    scores: np.ndarray  # (N,) float
    hits: np.ndarray  # (N,) bool
    objects: int
    images: int
    is_fully_labelled: bool  # else a detection that hits nothing may still be right

    def counts(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The detections (T,) that reach each threshold, and the hits (T,) among them."""
        passed = np.searchsorted(-self.scores, -thresholds, side="right")
        return passed, np.append(0, np.cumsum(self.hits))[passed]

    def tally(self, threshold: float) -> Tally:
        passed, found = (int(count[0]) for count in self.counts(np.array([threshold])))
        false_alarms = passed - found if self.is_fully_labelled else None
        return Tally(self.objects, found, false_alarms, self.images)

    def best_threshold(self) -> float | None:
        """The threshold of three decimals with the highest F1."""
        if not (self.is_fully_labelled and self.hits.any()):
            return None
        candidates = np.sort(np.floor(1000 * self.scores[self.hits])) / 1000
        passed, found = self.counts(candidates)
        best = np.argmax(found / (passed + self.objects))
        # Any threshold down to the next score does as well here, and the middle is the safest.
        next_score = self.scores[passed[best]] if passed[best] < len(self.scores) else np.inf
        middle = np.ceil(500 * (candidates[best] + next_score) + 1e-6) / 1000
        return float(min(middle, candidates[best]))
