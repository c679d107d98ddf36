"""Which anchors and proposals are objects or background.

Matches are one integer for each candidate: the index of its object, or one of these two.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fsdet.geometry.kinds import UPRIGHT
from fsdet.replay.fixed import needed

BACKGROUND, NEUTRAL = -1, -2

Overlap = Callable[[Tensor, Tensor], Tensor]

_PAIRS_AT_ONCE = 2**22  # bounds memory on tiles with thousands of objects
_IGNORED_SHARE = 0.5  # a candidate this far inside an ignored region is not background


def match(
    objects: Tensor,
    candidates: Tensor,
    overlap: Overlap,
    thresholds: tuple[float, float],
    rescue: bool = False,
) -> Tensor:
    """Give each candidate the object that it overlaps most.

    Args:
        thresholds: IoU below the first is background; from the second up it is an object.
        rescue: also take each object's best candidates, unless it overlaps none. Detectron2
            lacks that exception, so one stray box makes nearly every anchor positive there.
    """
    best = candidates.new_zeros(len(candidates))
    owner = torch.zeros_like(best, dtype=torch.int32)
    rescued = torch.zeros_like(best, dtype=torch.bool)
    step = max(1, _PAIRS_AT_ONCE // max(1, len(candidates)))
    for start in range(0, len(objects) if len(candidates) else 0, step):
        iou = overlap(objects[start : start + step], candidates)
        # Few candidates touch an object, and a processor is slow to search along this axis.
        touching = needed(iou.amax(dim=0) > 0)
        iou, former = iou[:, touching], best[touching]
        highest, closest = iou.max(dim=0)
        owner[touching] = (closest.int() + start).where(highest > former, owner[touching])
        best[touching] = former.maximum(highest)
        if rescue and iou.numel():
            peak = iou.amax(dim=1, keepdim=True)
            rescued[touching] |= (iou == peak.where(peak > 0, -1)).any(dim=0)
    unmatched = torch.where(best >= thresholds[0], NEUTRAL, BACKGROUND).int()
    return owner.where(rescued | (best >= thresholds[1]), unmatched)


def spare_ignored(matches: Tensor, hulls: Tensor, ignored: Tensor | None) -> Tensor:
    """Make neutral the background, given by its `hulls`, that lies mostly in `ignored` hulls."""
    if ignored is None or len(ignored) == 0:
        return matches

    def share_inside(regions: Tensor, boxes: Tensor) -> Tensor:
        iou = UPRIGHT.overlap(regions, boxes)
        share = UPRIGHT.shared_area(regions, boxes, iou) / UPRIGHT.area(boxes)
        # A candidate a little larger than a small ignored object is on that object too.
        return share.maximum(iou * (_IGNORED_SHARE / 0.3))

    inside = match(ignored, hulls, share_inside, (_IGNORED_SHARE, _IGNORED_SHARE)) >= 0
    return matches.masked_fill(inside & (matches == BACKGROUND), NEUTRAL)


def of_matches(values: Tensor, matches: Tensor) -> Tensor:
    """Each match's row of `values`, which has one for each object; zeros where it has no object."""
    return torch.cat([values, values.new_zeros(2, *values.shape[1:])])[matches]
