"""What each training step sees. It is a function of the seed and the step, so resuming is exact."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.structures import Instances
from fvcore.common.config import CfgNode

from fsdet.data.imagery import read_window
from fsdet.data.labelled_tiles import IGNORED, labelled_tiles
from fsdet.data.records import Dataset
from fsdet.data.transforms import FLIPS, View, show, shown_size, to_tensor
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError
from fsdet.geometry.kinds import BOX_KINDS, UPRIGHT


class Sample(NamedTuple):
    tile: int
    view: View
    seed: int  # for sampling anchors and RoIs


class TrainingSet:
    """The tiles of a dataset whose records have their true sizes."""

    def __init__(self, dataset: Dataset, cfg: CfgNode, zoom: Zoom | None = None) -> None:
        self._seed, self._images, self._kind = cfg.SEED, cfg.INPUT, BOX_KINDS[cfg.MODEL.BOXES]
        self.views = [
            View(side, cfg.INPUT.MAX_SIZE_TRAIN, *flips, 360 * turn / cfg.INPUT.ROTATIONS)
            for side in cfg.INPUT.MIN_SIZE_TRAIN
            for flips in FLIPS[cfg.INPUT.RANDOM_FLIP]
            for turn in range(cfg.INPUT.ROTATIONS)
        ]
        self.tiles = labelled_tiles(dataset, cfg, zoom or Zoom())
        if not any((tile.classes >= 0).any() for tile in self.tiles):
            raise UserError(f"{dataset.source} has no objects to train on.")

    def __len__(self) -> int:
        return len(self.tiles)

    def draw(self, step: int, count: int) -> list[Sample]:
        """The `count` samples of `step`, from one shuffled pass over the tiles after another."""
        samples = []
        for position in range(step * count, (step + 1) * count):
            epoch, place = divmod(position, len(self.tiles))
            tile, view, seed = _shuffle(self._seed, epoch, len(self.tiles))[place].tolist()
            samples.append(Sample(tile, self.views[view % len(self.views)], seed))
        return samples

    def load(self, sample: Sample) -> dict[str, Any]:
        """The model's input dict."""
        labelled, view = self.tiles[sample.tile], sample.view
        window, scale, _ = labelled.tile
        shown = shown_size(window.width, window.height, view, scale)
        pixels = read_window(labelled.path, window, self._images.BANDS, self._images.STRETCH, shown)
        points = labelled.polygons.reshape(-1, 2) - window[:2]
        pixels, points = show(
            pixels, points * np.divide(shown, window[2:]), view._replace(short_side=0)
        )

        size = pixels.shape[0], pixels.shape[1]
        corners = torch.from_numpy(points).float().view(-1, 4, 2)
        labels = torch.from_numpy(labelled.classes)
        boxes = self._kind.clip(self._kind.from_polygons(corners), size)
        objects = (labels >= 0) & (self._kind.sides(boxes) > 1e-3).all(dim=1)
        hull_only = torch.from_numpy(labelled.hull_only)[objects]
        return {
            "image": to_tensor(pixels, self._images.FORMAT),
            "instances": Instances(
                size, gt_boxes=self._kind.container(boxes[objects]), gt_classes=labels[objects]
            ),
            "hull_only": hull_only if hull_only.any() else None,
            "ignored": UPRIGHT.from_polygons(corners[labels == IGNORED]),
            "seed": sample.seed,
        }


@lru_cache(maxsize=4)
def _shuffle(seed: int, epoch: int, tiles: int) -> np.ndarray:
    """(tiles, 3): one pass's order, and two random numbers for each place in it."""
    generator = np.random.default_rng([seed, epoch])
    return np.column_stack(
        [generator.permutation(tiles), generator.integers(2**31, size=(tiles, 2))]
    )
