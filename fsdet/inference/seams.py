"""Join the detections of overlapping tiles, so that each object comes out once and whole.

1. A box at a seam is dropped if the next tile has it with more room around it.
2. What is left at seams is longer than the overlap, and its pieces are joined.
3. Of the same object from two tiles, the better score stays.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from fsdet.data.polygons import box_corners
from fsdet.data.records import BoxKindName
from fsdet.data.tiling import Tile, tile_boxes
from fsdet.evaluation.detections import hulls
from fsdet.evaluation.quadrilaterals import areas, shared_areas
from fsdet.inference.network import Found

# A box may go on past an edge that is within this many of the model's pixels, or this share of
# its own extent: networks place a side about that well.
_MARGIN_PIXELS, _MARGIN_SHARE = 8, 0.1
_SAME_IOU = 0.5
_SLANTED_IOU, _LIKE_SCORES = 0.1, 0.5


def merge_tiles(
    parts: Sequence[Found], tiles: Sequence[Tile], boxes: BoxKindName, nms_threshold: float
) -> Found:
    """Each tile's detections, in the scene's pixels, as one set by falling score."""
    found = Found.join(parts)
    owners = np.repeat(np.arange(len(tiles)), [len(part.scores) for part in parts])
    scales = np.array([tile.scale for tile in tiles]).reshape(-1, 2)[owners]
    frames = tile_boxes(tiles)[owners]
    overlaps = np.array([tile.overlaps for tile in tiles]).reshape(-1, 4)[owners]

    # Columns are the sides: left, up, right and down.
    bounds = hulls(found.polygons)
    extents = np.tile(bounds[:, 2:] - bounds[:, :2], 2)
    gaps = (bounds - frames) * (1, 1, -1, -1)
    margins = np.maximum(_MARGIN_PIXELS / np.tile(scales, 2), _MARGIN_SHARE * extents)
    at_seam = (overlaps > 0) & (gaps < margins)
    room = overlaps - gaps - extents  # between the box and the next tile's edge
    # Clearly more room, or two tiles might each leave an object to the other.
    kept = ~(at_seam & (room > gaps.clip(min=0) + margins / 2)).any(axis=1)

    pieces = np.flatnonzero(kept & at_seam.any(axis=1))
    for scale in np.unique(scales[pieces], axis=0):
        rows = pieces[(scales[pieces] == scale).all(axis=1)]
        squared = scale / scale[0]  # a box has right angles only in pixels that are square
        for group in _same_objects(found.take(rows), frames[rows], owners[rows], boxes):
            members = rows[group]
            best = members[found.scores[members].argmax()]
            seen = found.polygons[members] * squared, frames[members] * np.tile(squared, 2)
            found.polygons[best] = _joined(*seen, boxes) / squared
            kept[members], owners[best] = members == best, -1 - best

    is_shared = (gaps < overlaps).any(axis=1) | (len({tile.scale for tile in tiles}) > 1)
    rivals = np.flatnonzero(kept & is_shared)
    kept[rivals] = _unbeaten(found.take(rivals), owners[rivals], min(nms_threshold, _SAME_IOU))
    return found.take(kept).by_score()


def _same_objects(
    pieces: Found, frames: np.ndarray, owners: np.ndarray, boxes: BoxKindName
) -> list[list[int]]:
    """Groups of pieces that agree on the ground that both tiles see, at most one from a tile."""
    a, b = _touching(pieces, owners)
    low, high = np.maximum(frames[a], frames[b])[:, :2], np.minimum(frames[a], frames[b])[:, 2:]
    common = shapely.box(*low.T, *np.maximum(low, high).T)
    shapes = shapely.convex_hull(shapely.multipoints(pieces.polygons))
    one, other = (shapely.intersection(shapes[rows], common) for rows in (a, b))
    shared = shapely.area(shapely.intersection(one, other))
    ious = shared / (shapely.area(one) + shapely.area(other) - shared).clip(min=1e-9)
    worse, better = np.sort([pieces.scores[a], pieces.scores[b]], axis=0)
    agree = ious > _SAME_IOU
    if boxes == "upright":  # the hulls of a slanted object's pieces are staggered
        agree |= (ious > _SLANTED_IOU) & (worse >= _LIKE_SCORES * better)

    links = np.flatnonzero(agree)
    links = links[np.argsort(-(ious * worse)[links], kind="stable")]
    groups = {row: [row] for row in range(len(owners))}
    for first, second in zip(a[links].tolist(), b[links].tolist(), strict=True):
        members = groups[first] + groups[second]
        if len(set(owners[members].tolist())) == len(members):
            groups.update(dict.fromkeys(members, members))
    return [group for row, group in groups.items() if len(group) > 1 and row == group[0]]


def _joined(polygons: np.ndarray, frames: np.ndarray, boxes: BoxKindName) -> np.ndarray:
    """The box around the largest piece, and what the others add where its tile did not reach."""
    order = np.argsort(-areas(polygons), kind="stable")
    shapes = shapely.convex_hull(shapely.multipoints(polygons[order]))
    seen, parts = shapely.Polygon(), []
    for shape, frame in zip(shapes, shapely.box(*frames[order].T), strict=True):
        parts.append(shape.intersection(frame.difference(seen)))
        seen = seen.union(frame)
    parts = [part for part in parts if part.area > 0]
    if len(parts) < 2:
        return polygons[order[0]]
    whole = shapely.geometrycollections(parts)
    if boxes == "upright":
        return box_corners(whole.bounds)[0]
    ring = shapely.oriented_envelope(whole).exterior
    corners = shapely.get_coordinates(ring)[:4]
    return corners if ring.is_ccw else corners[::-1]  # clockwise on screen, as all others are


def _unbeaten(found: Found, owners: np.ndarray, threshold: float) -> np.ndarray:
    """NMS between tiles, as a mask. Within one, the network has done it."""
    order = np.argsort(-found.scores, kind="stable")
    ranked = found.take(order)
    a, b = _touching(ranked, owners[order])
    shared, sizes = shared_areas(ranked.polygons[a], ranked.polygons[b]), areas(ranked.polygons)
    same = shared > threshold * (sizes[a] + sizes[b] - shared)
    kept = np.ones(len(order), dtype=bool)
    for winner, loser in sorted(zip(a[same].tolist(), b[same].tolist(), strict=True)):
        if kept[order[winner]]:
            kept[order[loser]] = False
    return kept


def _touching(found: Found, owners: np.ndarray) -> np.ndarray:
    """(2, P): pairs of one class and two tiles whose hulls touch, the lower row first."""
    bounds = hulls(found.polygons)
    # Each class gets its own stretch of the diagonal, so that one tree serves them all.
    apart = 4 * np.abs(bounds).max(initial=1) * found.classes[:, None]
    shapes = shapely.box(*(bounds + apart).T)
    a, b = pairs = shapely.STRtree(shapes).query(shapes)
    pairs = pairs[:, (a < b) & (owners[a] != owners[b])]
    return pairs[:, np.lexsort(pairs[::-1])]
