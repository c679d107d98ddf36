"""The seam between scenes and whatever runs the network on one tile."""

from typing import NamedTuple, Protocol

import numpy as np


class Found(NamedTuple):
    polygons: np.ndarray  # (N, 4, 2): x and y in pixels
    scores: np.ndarray  # (N,), falling
    classes: np.ndarray  # (N,): places in `ModelCard.classes`


class Network(Protocol):
    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        """What (height, width, 3) RGB bytes hold with a score above `floor`, after NMS."""
