"""Which detections overlap which objects, and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import shapely

from fsdet.data.records import BoxKindName
from fsdet.evaluation.detections import hulls
from fsdet.evaluation.pairing import Ranking, Truth
from fsdet.evaluation.quadrilaterals import areas, shared_areas, untangled

MIN_IOU = 0.5  # no metric matches below this
_DETECTIONS_AT_ONCE = 8192  # so that their pairs stay in the processor's cache


@dataclass(frozen=True)
class Overlaps:
    """P pairs of a detection and an object."""

    detections: np.ndarray  # (P,) int: rows of the `Ranking`
    objects: np.ndarray  # (P,) int: rows of the `Truth`
    ious: np.ndarray  # (P,) float; with a crowd, the share of the detection that lies in it

    def __getitem__(self, rows: np.ndarray) -> "Overlaps":
        return Overlaps(self.detections[rows], self.objects[rows], self.ious[rows])


def find_overlaps(
    ranking: Ranking, truth: Truth, boxes: BoxKindName, min_iou: float = MIN_IOU
) -> Overlaps:
    """Every pair of one image and class that reaches `min_iou`.

    Upright data compares hulls, and so does an object whose angle is not known.
    """
    found_hulls, true_hulls = hulls(ranking.polygons), hulls(truth.polygons)
    image_count = 1 + max(ranking.images.max(initial=0), truth.images.max(initial=0))
    found_groups, true_groups = (
        side.classes * image_count + side.images for side in (ranking, truth)
    )
    parts = []
    for found, true in _touching(found_hulls, found_groups, true_hulls, true_groups):
        a, b, crowd = found_hulls[found], true_hulls[true], truth.crowd[true]
        shared = _box_areas(np.hstack([np.maximum(a, b)[:, :2], np.minimum(a, b)[:, 2:]]))
        ious = _iou(shared, _box_areas(a), _box_areas(b), crowd)
        if boxes == "oriented":
            exact = ~truth.hull_only[true]
            pairs = ranking.polygons[found[exact]], truth.polygons[true[exact]]
            ious[exact] = _polygon_ious(*pairs, shared[exact], crowd[exact], min_iou)
        parts.append([column[ious >= min_iou] for column in (found, true, ious)])
    return Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def overlaps_of_any_class(
    ranking: Ranking, truth: Truth, boxes: BoxKindName, min_iou: float = MIN_IOU
) -> Overlaps:
    ranking = replace(ranking, classes=np.zeros_like(ranking.classes))
    truth = replace(truth, classes=np.zeros_like(truth.classes))
    return find_overlaps(ranking, truth, boxes, min_iou)


def _touching(
    a: np.ndarray, a_groups: np.ndarray, b: np.ndarray, b_groups: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of boxes `a` (N, 4) and `b` (M, 4) that touch and are of one group, in parts."""
    # Each group gets its own stretch of the diagonal, so that one tree serves them all.
    reach = np.abs(b).max(initial=1)

    def spread(boxes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return shapely.box(*(boxes.clip(-reach, reach).T + 3 * reach * groups))

    tree = shapely.STRtree(spread(b, b_groups))
    wanted = np.flatnonzero(np.isin(a_groups, b_groups))
    for rows in np.array_split(wanted, 1 + len(wanted) // _DETECTIONS_AT_ONCE):
        in_a, in_b = tree.query(spread(a[rows], a_groups[rows]))
        yield rows[in_a], in_b


def _polygon_ious(
    a: np.ndarray, b: np.ndarray, shared_by_hulls: np.ndarray, crowd: np.ndarray, min_iou: float
) -> np.ndarray:
    """IoU (P,) of pairs of polygons (P, 4, 2): exact where it can reach `min_iou`, else 0."""
    a, b = untangled(a), untangled(b)
    a_areas, b_areas = areas(a), areas(b)
    # Intersecting is the slow step, and this bound spares most pairs of neighbours from it.
    at_most = np.minimum.reduce([shared_by_hulls, a_areas, b_areas])
    close = _iou(at_most, a_areas, b_areas, crowd) >= min_iou
    shared = np.zeros(len(close))
    shared[close] = shared_areas(a[close], b[close])
    return _iou(shared, a_areas, b_areas, crowd)


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(axis=1)


def _iou(shared: np.ndarray, found: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    union = np.where(crowd, found, found + true - shared)
    return np.divide(shared, union, out=np.zeros(len(shared)), where=union > 0)
