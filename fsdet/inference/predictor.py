"""The one route from pixels to detections, for `predict` and `eval` alike."""

from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances

from fsdet.data.imagery import read_image
from fsdet.data.tiling import Tile, cut_tiles
from fsdet.data.transforms import View, show, to_tensor
from fsdet.errors import UserError
from fsdet.modeling.meta_arch import FewShotRCNN

_EDGE = 2.0  # a box this many pixels from a tile's edge may go on past it


class Predictor:
    def __init__(self, model: FewShotRCNN, cfg: CfgNode) -> None:
        self.model, self._input = model.eval(), cfg.INPUT
        self._view = View(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)

    @torch.no_grad()
    def __call__(self, image: Path | np.ndarray) -> Instances:
        """Detections by falling score in a file, or in (height, width, 3) RGB bytes."""
        pixels = read_image(image) if isinstance(image, Path) else image
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise UserError(
                f"An image is (height, width, 3) uint8, not {pixels.shape} {pixels.dtype}."
            )
        size, tiling = (pixels.shape[0], pixels.shape[1]), self._input.TILE
        tiles = cut_tiles(size[1], size[0], tiling.SIZE, tiling.OVERLAP, tiling.SCALES)
        if len(tiles) == 1:
            return self._detect(pixels, tiles[0])
        parts = [self._in_scene(self._detect(pixels, tile), tile, size) for tile in tiles]
        found = Instances(size, **Instances.cat(parts).get_fields())
        threshold = self.model.roi_heads.nms_threshold
        return found[
            self.model.kind.nms(
                found.pred_boxes.tensor, found.scores, found.pred_classes, threshold
            )
        ]

    def _detect(self, scene: np.ndarray, tile: Tile) -> Instances:
        x, y, width, height = tile.window
        pixels, _ = show(
            scene[y : y + height, x : x + width], np.empty((0, 2)), self._view, tile.scale
        )
        inputs = {"image": to_tensor(pixels, self._input.FORMAT), "height": height, "width": width}
        return self.model([inputs])[0]["instances"].to("cpu")

    def _in_scene(self, found: Instances, tile: Tile, size: tuple[int, int]) -> Instances:
        """Move a tile's detections into the scene, less the pieces of what a neighbour sees."""
        kind, boxes = self.model.kind, found.pred_boxes.tensor
        found.pred_boxes = kind.container(kind.shift(boxes, tile.window.x, tile.window.y))
        whole = ~_is_piece(kind.hull(boxes), tile)
        return Instances(size, **found[whole].get_fields())


def _is_piece(hulls: torch.Tensor, tile: Tile) -> torch.Tensor:
    """Whether each hull, in a tile's own pixels, is cut by a seam and lies within the overlap."""
    sides, edge = torch.tensor(tile.window[2:]), _EDGE / tile.scale
    low, high = hulls[:, :2], hulls[:, 2:]
    gaps, depths = torch.cat([low, sides - high], dim=1), torch.cat([high, sides - low], dim=1)
    # Well within it: the neighbour must not take the same object for a piece at its own edge.
    reach = torch.tensor(tile.overlaps) - 4 * edge
    return ((reach > 0) & (gaps < edge) & (depths < reach)).any(dim=1)
