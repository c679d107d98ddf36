"""Cut a scene and its labels into overlapping tiles, on the fly."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from fsdet.data.sources import Window
from fsdet.data.transforms import Scale, along_axes

MIN_INSIDE = 0.7  # the share of an object that makes it a tile's own


class Tile(NamedTuple):
    window: Window  # in the scene's pixels
    scale: tuple[float, float]  # the model's pixels for each of the scene's, along x and along y
    overlaps: tuple[int, int, int, int]  # shared with the next tile left, up, right and down


def cut_tiles(
    width: int, height: int, size: int, overlap: int, scales: Sequence[Scale]
) -> list[Tile]:
    """Tiles of at most `size` pixels after scaling; 0 takes the scene whole."""
    return [
        Tile(Window(x, y, columns, rows), (scale_x, scale_y), (left, up, right, down))
        for scale_x, scale_y in map(along_axes, scales)
        for y, rows, up, down in _spans(height, size, overlap, scale_y)
        for x, columns, left, right in _spans(width, size, overlap, scale_x)
    ]


def tile_boxes(tiles: Sequence[Tile]) -> np.ndarray:
    """(tiles, 4): each window as x1, y1, x2, y2."""
    windows = np.array([tile.window for tile in tiles], dtype=float).reshape(-1, 4)
    return np.hstack([windows[:, :2], windows[:, :2] + windows[:, 2:]])


def _spans(length: int, size: int, overlap: int, scale: float) -> list[tuple[int, int, int, int]]:
    """Each window's start, side, and overlaps before and after. The last moves back to the edge."""
    side = min(max(1, round(size / scale)), length) if size else length
    step = max(1, round((size - overlap) / scale))
    starts = [*range(0, length - side, step), length - side]
    shared = [0, *(start + side - following for start, following in pairwise(starts)), 0]
    return [(start, side, *ends) for start, ends in zip(starts, pairwise(shared), strict=True)]


def share_out(polygons: np.ndarray, tiles: Sequence[Tile]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each tile, the indices of its own objects, and of those that only reach into it.

    Shares are of an object's part within the scene. One that is too large to be any tile's own
    goes to the tile that holds most of it, so that no label is lost.
    """
    if len(tiles) == 1:
        return [(np.arange(len(polygons)), np.arange(0))]
    frames = shapely.box(*tile_boxes(tiles).T)
    scene = shapely.box(*shapely.total_bounds(frames))
    shapes = shapely.intersection(shapely.convex_hull(shapely.multipoints(polygons)), scene)
    in_tile, objects = shapely.STRtree(shapes).query(frames, predicate="intersects")
    inside = shapely.area(shapely.intersection(shapes[objects], frames[in_tile]))
    needed = np.zeros(len(shapes))
    np.maximum.at(needed, objects, inside)
    owned = inside >= np.minimum(needed, MIN_INSIDE * shapely.area(shapes))[objects]
    ends = np.searchsorted(in_tile, np.arange(1, len(tiles)))
    return [
        (np.sort(members[own]), np.sort(members[~own]))
        for members, own in zip(np.split(objects, ends), np.split(owned, ends), strict=True)
    ]
