"""The seam between scenes and whatever runs the network on one tile."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fsdet.checkpoint.card import ModelCard


class Found(NamedTuple):
    polygons: np.ndarray  # (N, 4, 2): x and y in pixels
    scores: np.ndarray  # (N,), falling
    classes: np.ndarray  # (N,): places in `ModelCard.classes`

    def take(self, rows: np.ndarray) -> "Found":
        """The detections that a mask or indices select."""
        return Found(*(column[rows] for column in self))

    def by_score(self) -> "Found":
        return self.take(np.argsort(-self.scores, kind="stable"))

    @staticmethod
    def join(parts: Iterable["Found"]) -> "Found":
        """One part after another; of no parts, nothing."""
        nothing = Found(np.empty((0, 4, 2)), np.empty(0, np.float32), np.empty(0, np.int64))
        return Found(*map(np.concatenate, zip(nothing, *parts, strict=True)))


class Network(Protocol):
    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        """What (height, width, 3) RGB bytes hold with a score above `floor`, after NMS."""


class DenseNetwork(Protocol):
    def __call__(self, pixels: np.ndarray, floor: float, classes: Sequence[int]) -> Found:
        """As a `Network`, but it need run only the heads that answer for `classes`."""


class LoadedModel(NamedTuple):
    """All that prediction needs."""

    card: ModelCard
    network: Network | None  # the R-CNN, if there is one
    dense: DenseNetwork | None = None  # for the card's `dense` classes
