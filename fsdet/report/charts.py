"""A class's curve as points for a page to draw. Both axes run from 0 to 100."""

from dataclasses import dataclass

import numpy as np

from fsdet.evaluation.tallies import Curve

_MAX_POINTS = 200


@dataclass(frozen=True, eq=False)
class Chart:
    line: np.ndarray  # (N, 2)
    current: np.ndarray  # (0 or 1, 2): at the threshold in use, unless nothing reaches it
    best: np.ndarray  # (0 or 1, 2): at the best threshold


def precision_by_recall(curve: Curve, threshold: float, best: float | None) -> Chart:
    def points(thresholds: np.ndarray) -> np.ndarray:
        passed, found = curve.counts(thresholds)
        passed, found = passed[passed > 0], found[passed > 0]
        return 100 * np.stack([found / curve.objects, found / passed], axis=1)

    # Precision peaks at each hit, and is lowest just before the next.
    hits = _thinned(np.flatnonzero(curve.hits))
    rows = np.unique(np.concatenate([hits, hits - 1, [len(curve.hits) - 1]]))
    line = points(curve.scores[rows[rows >= 0]])
    line = np.vstack([line[:1] * (0, 1), line])
    return Chart(line, points(np.array([threshold])), points(np.array([best] * (best is not None))))


def recall_by_threshold(curve: Curve, threshold: float) -> Chart:
    """For partial labels, which tell nothing of precision."""

    def points(thresholds: np.ndarray) -> np.ndarray:
        return 100 * np.stack([thresholds, curve.counts(thresholds)[1] / curve.objects], axis=1)

    line = points(np.linspace(0, 1, _MAX_POINTS + 1))
    return Chart(line, points(np.array([threshold])), np.empty((0, 2)))


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_POINTS)).round().astype(int)]
