"""Intersection over union of oriented boxes.

In one box's own frame, that box is an upright rectangle, and clamping the other's outline to it
gives a curve that encloses exactly their intersection. Green's theorem turns the area into a sum
over four edges. No vertex is sorted or tested for being inside, so coincident edges, which break
polygon clipping, are not a special case.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fsdet.geometry.oriented import corner_offsets, hull, rotate
from fsdet.replay.fixed import shapes_are_fixed

# These bound memory, whatever the number of boxes.
_HULL_TESTS_AT_ONCE = 2**20
_EXACT_PAIRS_AT_ONCE = 2**15

# The edges of disjoint boxes cancel only to within rounding.
_ROUNDING_NOISE = 1e-12


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """The (N, M) float32 IoU of each of (N, 5) boxes with each of (M, 5) boxes."""
    if shapes_are_fixed():
        pairs = a.repeat_interleave(len(b), dim=0), b.repeat(len(a), 1)
        return paired_iou(*pairs, _HULL_TESTS_AT_ONCE).view(len(a), len(b))
    iou = torch.zeros(len(a), len(b), dtype=torch.float32, device=a.device)
    hulls_a, hulls_b = hull(a.float()), hull(b.float())
    step = max(1, _HULL_TESTS_AT_ONCE // max(1, len(b)))
    for start in range(0, len(a), step):
        rows, columns = hulls_touch(hulls_a[start : start + step], hulls_b).nonzero(as_tuple=True)
        rows = rows + start
        iou[rows, columns] = paired_iou(a.index_select(0, rows), b.index_select(0, columns))
    return iou


def paired_iou(a: Tensor, b: Tensor, at_once: int | None = None) -> Tensor:
    """The (N,) float32 IoU of (N, 5) boxes with (N, 5) boxes, row by row. Empty boxes give 0."""
    at_once = at_once or _EXACT_PAIRS_AT_ONCE
    chunks = zip(a.split(at_once), b.split(at_once), strict=True)
    return torch.cat([exact_iou(*chunk) for chunk in chunks])


def hulls_touch(a: Tensor, b: Tensor) -> Tensor:
    """An (N, M) mask: which of (N, 4) upright boxes meet which of (M, 4), if only at an edge."""
    a_left, a_top, a_right, a_bottom = a.T[:, :, None]
    b_left, b_top, b_right, b_bottom = b.T.contiguous()
    return (a_left <= b_right) & (b_left <= a_right) & (a_top <= b_bottom) & (b_top <= a_bottom)


def exact_iou(a: Tensor, b: Tensor) -> Tensor:
    """As `paired_iou`, for all the rows at once."""
    # Rounding errors grow with a box's aspect ratio, which float32 cannot afford for thin ones.
    a_x, a_y, a_width, a_height, a_angle = a.T.contiguous().double()
    b_x, b_y, b_width, b_height, b_angle = b.T.contiguous().double()
    x, y = rotate(b_x - a_x, b_y - a_y, -a_angle)
    corner_x, corner_y = corner_offsets(b_width, b_height, b_angle - a_angle)
    intersection = _clipped_area(x + corner_x, y + corner_y, a_width / 2, a_height / 2)
    union = a_width * a_height + b_width * b_height - intersection
    iou = (intersection / union).nan_to_num(0, 0, 0)
    return F.threshold(iou, _ROUNDING_NOISE, 0).clamp(max=1).float()


def _clipped_area(x: Tensor, y: Tensor, x_limit: Tensor, y_limit: Tensor) -> Tensor:
    """The (N,) area of clockwise polygons, as (corners, N) x and y, within +-(N,) limits."""
    # Cut each edge down to its part between the left and right limits.
    next_x, rise = x.roll(-1, 0), y.roll(-1, 0) - y
    start_x, end_x, enters, leaves = _clamp_segments(x, next_x, x_limit)
    start_y, end_y = y + enters * rise, y + leaves * rise

    # Along that part, clamped y is flat, then a ramp, then flat again.
    start_y, end_y, ramp_starts, ramp_ends = _clamp_segments(start_y, end_y, y_limit)
    mean_y = end_y.lerp(start_y, (ramp_starts + ramp_ends) / 2)
    return ((start_x - end_x) * mean_y).sum(dim=0)


def _clamp_segments(
    start: Tensor, end: Tensor, limit: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Both ends clamped to +-limit, then how far along the segment each now lies, from 0 to 1."""
    lowest, length = -limit, end - start
    new_start, new_end = start.clamp(lowest, limit), end.clamp(lowest, limit)

    def fraction(point: Tensor) -> Tensor:
        # Where the length is zero the two ends are equal, so any finite fraction serves.
        return ((point - start) / length).nan_to_num().clamp(0, 1)

    return new_start, new_end, fraction(new_start), fraction(new_end)
