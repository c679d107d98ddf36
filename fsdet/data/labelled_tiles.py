"""A scene's labels, shared out among the tiles that training takes from it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from fvcore.common.config import CfgNode

from fsdet.data.names import class_key, index_by_key
from fsdet.data.polygons import box_corners, object_polygons
from fsdet.data.records import Dataset, Record
from fsdet.data.selection import is_degenerate
from fsdet.data.tiling import Tile, cut_tiles, share_out
from fsdet.data.zooms import Zoom, scales_for

IGNORED, BACKGROUND = -1, -2  # in place of a class: neither object nor background; no object


class LabelledTile(NamedTuple):
    path: Path
    tile: Tile
    polygons: np.ndarray  # (N, 4, 2), in the scene's pixels
    classes: np.ndarray  # (N,)
    hull_only: np.ndarray  # (N,): drawn without an angle

    @property
    def has_labels(self) -> bool:
        return bool((self.classes != IGNORED).any())


def labelled_tiles(dataset: Dataset, cfg: CfgNode, zoom: Zoom) -> list[LabelledTile]:
    """Objects of classes that `cfg` lacks are left to another head, and are background here."""
    index = index_by_key(cfg.MODEL.ROI_HEADS.CLASS_NAMES)
    return [
        tile
        for record in dataset.records
        for tile in _chosen(_all_tiles(record, index, cfg, zoom), cfg)
    ]


def _all_tiles(
    record: Record, index: dict[str, int], cfg: CfgNode, zoom: Zoom
) -> list[LabelledTile]:
    objects = [
        item
        for item in record["annotations"]
        if not is_degenerate(item) and (item.get("ignore") or class_key(item["name"]) in index)
    ]
    ground = box_corners(record.get("background", []))
    polygons = np.concatenate([object_polygons(objects, cfg.MODEL.BOXES), ground])
    labels = [IGNORED if item.get("ignore") else index[class_key(item["name"])] for item in objects]
    classes = np.array(labels + [BACKGROUND] * len(ground), dtype=np.int64)
    hull_only = np.array(
        [item.get("hull_only", False) for item in objects] + [False] * len(ground), dtype=bool
    )
    polygons[hull_only] = box_corners([item["bbox"] for item in objects if item.get("hull_only")])

    path, tiling = Path(record["file_name"]), cfg.INPUT.TILE
    size, overlap = tiling.SIZE, max(tiling.OVERLAP, min(zoom.overlap, tiling.SIZE // 2))
    scale_x, scale_y = scales_for(zoom, path)
    scales = [(scale_x * multiple, scale_y * multiple) for multiple in tiling.SCALES]
    cut = cut_tiles(record["width"], record["height"], size, overlap, scales)
    tiles = []
    for tile, (own, partial) in zip(cut, share_out(polygons, cut), strict=True):
        rows = np.concatenate([own, partial])
        is_whole = (np.arange(len(rows)) < len(own)) | (classes[rows] == BACKGROUND)
        seen = np.where(is_whole, classes[rows], IGNORED)
        tiles.append(LabelledTile(path, tile, polygons[rows], seen, hull_only[rows]))
    return tiles


def _chosen(tiles: list[LabelledTile], cfg: CfgNode) -> list[LabelledTile]:
    """A scene's empty tiles would swamp its objects. An image that is empty throughout stays."""
    labelled = [tile for tile in tiles if tile.has_labels]
    return labelled if labelled or cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS else tiles
