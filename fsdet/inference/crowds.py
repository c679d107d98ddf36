"""A network has a fixed number of proposals, so a crowded tile is searched again in quarters."""

import math
from collections.abc import Sequence

import numpy as np

from fsdet.checkpoint.card import ModelCard
from fsdet.data.tiling import cut_tiles
from fsdet.inference.network import Found, Network
from fsdet.inference.seams import merge_tiles

_SURE = 0.5  # the score from which a detection counts towards a crowd
_LEAST_SIDE, _LEAST_OVERLAP = 256, 64  # pixels


class CrowdNetwork:
    """`starts` are the first classes of each model, where the network runs several at once."""

    def __init__(self, network: Network, card: ModelCard, starts: Sequence[int] = (0,)) -> None:
        self._network, self._card, self._starts = network, card, starts

    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        found, (height, width) = self._network(pixels, floor), pixels.shape[:2]
        crowd, side = self._card.imagery.crowd, max(height, width)
        if not crowd or side <= _LEAST_SIDE:
            return found
        models = self._models(found)
        counts = np.bincount(models[found.scores >= _SURE], minlength=len(self._starts))
        if not (crowded := counts >= crowd).any():
            return found

        overlap = max(_LEAST_OVERLAP, side // 8)
        tiles = cut_tiles(width, height, math.ceil((side + overlap) / 2), overlap, [1])
        parts = []
        for x, y, columns, rows in (tile.window for tile in tiles):
            part = self(pixels[y : y + rows, x : x + columns], floor)
            parts.append(part._replace(polygons=part.polygons + np.array([x, y])))
        closer = merge_tiles(parts, tiles, self._card.boxes, self._card.nms_threshold)
        kept = [found.take(~crowded[models]), closer.take(crowded[self._models(closer)])]
        return Found.join(kept).by_score()

    def _models(self, found: Found) -> np.ndarray:
        return np.searchsorted(self._starts, found.classes, side="right") - 1
