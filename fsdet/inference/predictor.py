"""The one route from pixels to detections, for `predict` and `eval` alike."""

from pathlib import Path

import numpy as np
import torch

from fsdet.checkpoint.card import ModelCard
from fsdet.data.imagery import read_image
from fsdet.data.tiling import Tile, cut_tiles
from fsdet.data.transforms import View, show
from fsdet.errors import UserError
from fsdet.evaluation.detections import hulls
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.inference.network import Found, Network

_EDGE = 2.0  # a box this many pixels from a tile's edge may go on past it


class Predictor:
    def __init__(self, network: Network, card: ModelCard) -> None:
        self.network, self.card = network, card

    def __call__(self, image: Path | np.ndarray, floor: float) -> Found:
        """Detections by falling score in a file, or in (height, width, 3) RGB bytes."""
        pixels = read_image(image) if isinstance(image, Path) else image
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise UserError(
                f"An image is (height, width, 3) uint8, not {pixels.shape} {pixels.dtype}."
            )
        imagery, (height, width) = self.card.imagery, pixels.shape[:2]
        tiles = cut_tiles(
            width, height, imagery.tile_size, imagery.tile_overlap, imagery.tile_scales
        )
        parts = [self._detect(pixels, tile, floor) for tile in tiles]
        if len(tiles) == 1:
            return parts[0]
        found = Found(*map(np.concatenate, zip(*parts, strict=True)))
        kind, (polygons, scores, classes) = BOX_KINDS[self.card.boxes], map(torch.from_numpy, found)
        boxes = kind.from_polygons(polygons.float())
        kept = kind.nms(boxes, scores, classes, self.card.nms_threshold).numpy()
        return Found(*(column[kept] for column in found))

    def _detect(self, scene: np.ndarray, tile: Tile, floor: float) -> Found:
        """A tile's detections in the scene, less the pieces of what a neighbour sees."""
        x, y, width, height = tile.window
        view = View(self.card.imagery.short_side, self.card.imagery.max_side)
        pixels, _ = show(scene[y : y + height, x : x + width], np.empty((0, 2)), view, tile.scale)
        polygons, scores, classes = self.network(pixels, floor)
        polygons = polygons * (width / pixels.shape[1], height / pixels.shape[0])
        whole = ~_is_piece(hulls(polygons), tile)
        return Found(polygons[whole] + (x, y), scores[whole], classes[whole])


def _is_piece(boxes: np.ndarray, tile: Tile) -> np.ndarray:
    """Whether each hull, in a tile's own pixels, is cut by a seam and lies within the overlap."""
    sides, edge = np.array(tile.window[2:]), _EDGE / tile.scale
    low, high = boxes[:, :2], boxes[:, 2:]
    gaps, depths = np.hstack([low, sides - high]), np.hstack([high, sides - low])
    # Well within it: the neighbour must not take the same object for a piece at its own edge.
    reach = np.array(tile.overlaps) - 4 * edge
    return ((reach > 0) & (gaps < edge) & (depths < reach)).any(axis=1)
