"""What each training step sees. It is a function of the seed and the step, so resuming is exact."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances

from fsdet.data.imagery import read_window
from fsdet.data.names import class_key, index_by_key
from fsdet.data.polygons import object_polygons
from fsdet.data.records import Dataset, Record
from fsdet.data.selection import is_degenerate
from fsdet.data.tiling import Tile, cut_tiles, share_out
from fsdet.data.transforms import FLIPS, View, show, to_tensor
from fsdet.errors import UserError
from fsdet.geometry.kinds import BOX_KINDS, UPRIGHT

_IGNORED = -1


class LabelledTile(NamedTuple):
    path: Path
    tile: Tile
    polygons: np.ndarray  # (N, 4, 2), in the scene's pixels
    classes: np.ndarray  # (N,), with `_IGNORED` for what is neither object nor background


class Sample(NamedTuple):
    tile: int
    view: View
    seed: int  # for sampling anchors and RoIs


class TrainingSet:
    """The tiles of a dataset whose records have their true sizes."""

    def __init__(self, dataset: Dataset, cfg: CfgNode) -> None:
        self._seed, self._channel_order = cfg.SEED, cfg.INPUT.FORMAT
        self._kind = BOX_KINDS[cfg.MODEL.BOXES]
        self.views = [
            View(side, cfg.INPUT.MAX_SIZE_TRAIN, *flips, 360 * turn / cfg.INPUT.ROTATIONS)
            for side in cfg.INPUT.MIN_SIZE_TRAIN
            for flips in FLIPS[cfg.INPUT.RANDOM_FLIP]
            for turn in range(cfg.INPUT.ROTATIONS)
        ]
        index = index_by_key(cfg.MODEL.ROI_HEADS.CLASS_NAMES)
        self.tiles = [
            tile for record in dataset.records for tile in _labelled_tiles(record, index, cfg)
        ]
        if not any(map(_has_objects, self.tiles)):
            raise UserError(f"{dataset.source} has no objects to train on.")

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
        path, (window, scale, _), polygons, classes = self.tiles[sample.tile]
        pixels, polygons = show(
            read_window(path, window), polygons - window[:2], sample.view, scale
        )
        size = pixels.shape[0], pixels.shape[1]
        corners, labels = torch.from_numpy(polygons).float(), torch.from_numpy(classes)
        boxes = self._kind.clip(self._kind.from_polygons(corners), size)
        objects = (labels != _IGNORED) & (self._kind.sides(boxes) > 1e-3).all(dim=1)
        return {
            "image": to_tensor(pixels, self._channel_order),
            "instances": Instances(
                size, gt_boxes=self._kind.container(boxes[objects]), gt_classes=labels[objects]
            ),
            "ignored": UPRIGHT.from_polygons(corners[labels == _IGNORED]),
            "seed": sample.seed,
        }


@lru_cache(maxsize=2)
def _shuffle(seed: int, epoch: int, tiles: int) -> np.ndarray:
    """(tiles, 3): one pass's order, and two random numbers for each place in it."""
    generator = np.random.default_rng([seed, epoch])
    return np.column_stack(
        [generator.permutation(tiles), generator.integers(2**31, size=(tiles, 2))]
    )


def _labelled_tiles(record: Record, index: dict[str, int], cfg: CfgNode) -> list[LabelledTile]:
    objects = [item for item in record["annotations"] if not is_degenerate(item)]
    polygons = object_polygons(objects, cfg.MODEL.BOXES)
    labels = [
        _IGNORED if item.get("ignore") else index[class_key(item["name"])] for item in objects
    ]
    classes = np.array(labels, dtype=np.int64)

    tiling = cfg.INPUT.TILE
    cut = cut_tiles(record["width"], record["height"], tiling.SIZE, tiling.OVERLAP, tiling.SCALES)
    tiles = [
        LabelledTile(
            Path(record["file_name"]),
            tile,
            polygons[np.concatenate([own, partial])],
            np.concatenate([classes[own], np.full(len(partial), _IGNORED)]),
        )
        for tile, (own, partial) in zip(cut, share_out(polygons, cut), strict=True)
    ]
    # A scene's empty tiles would swamp its objects; an image that is empty throughout stays.
    occupied = list(filter(_has_objects, tiles))
    return occupied if occupied or cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS else tiles


def _has_objects(tile: LabelledTile) -> bool:
    return bool((tile.classes != _IGNORED).any())
