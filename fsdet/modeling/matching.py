"""Which anchors and proposals are objects or background, and which of them a step trains on."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fsdet.geometry.kinds import UPRIGHT

Overlap = Callable[[Tensor, Tensor], Tensor]

_PAIRS_AT_ONCE = 2**22  # bounds memory on tiles with thousands of objects
_IGNORED_SHARE = 0.5  # a candidate this far inside an ignored region is not background


class Matches(NamedTuple):
    """Candidates that are not listed here are background."""

    positives: Tensor  # (P,) indices of candidates
    objects: Tensor  # (P,) the object that each of them matches
    neutral: Tensor  # indices of candidates that are neither object nor background


def match(
    objects: Tensor,
    candidates: Tensor,
    overlap: Overlap,
    thresholds: tuple[float, float],
    rescue: bool = False,
) -> Matches:
    """Give each candidate the object that it overlaps most.

    Args:
        thresholds: IoU below the first is background; from the second up it is an object.
        rescue: also take each object's best candidates, unless it overlaps none. Detectron2
            lacks that exception, so one stray box makes nearly every anchor positive there.
    """
    best = candidates.new_zeros(len(candidates))
    owner = torch.zeros_like(best, dtype=torch.long)
    rescued = torch.zeros_like(best, dtype=torch.bool)
    step = max(1, _PAIRS_AT_ONCE // max(1, len(candidates)))
    for start in range(0, len(objects) if len(candidates) else 0, step):
        iou = overlap(objects[start : start + step], candidates)
        highest = iou.amax(dim=0)
        # `argmax` is slow along this axis, and only candidates that touch an object need it.
        (better,) = (highest > best).nonzero(as_tuple=True)
        owner[better] = iou[:, better].argmax(dim=0) + start
        best = best.maximum(highest)
        if rescue:
            peak = iou.amax(dim=1, keepdim=True)
            rescued[(iou == peak.where(peak > 0, -1)).nonzero()[:, 1]] = True
    positive = rescued | (best >= thresholds[1])
    (positives,) = positive.nonzero(as_tuple=True)
    (neutral,) = (~positive & (best >= thresholds[0])).nonzero(as_tuple=True)
    return Matches(positives, owner[positives], neutral)


def spare_ignored(matches: Matches, hulls: Tensor, ignored: Tensor | None) -> Matches:
    """Make neutral the candidates, given by their `hulls`, that lie mostly in `ignored` hulls."""
    if ignored is None or len(ignored) == 0:
        return matches

    def share_inside(regions: Tensor, boxes: Tensor) -> Tensor:
        iou = UPRIGHT.overlap(regions, boxes)
        share = UPRIGHT.shared_area(regions, boxes, iou) / UPRIGHT.area(boxes)
        # A candidate a little larger than a small ignored object is on that object too.
        return share.maximum(iou * (_IGNORED_SHARE / 0.3))

    inside = match(ignored, hulls, share_inside, (_IGNORED_SHARE, _IGNORED_SHARE)).positives
    return matches._replace(neutral=torch.cat([matches.neutral, inside]))


def sample(
    matches: Matches, candidates: int, size: int, positive_share: float, seed: int
) -> tuple[Tensor, Tensor]:
    """Draw up to `size` candidates: positions in `matches.positives`, and background indices.

    The draw depends on `seed` alone, not on the batch, the device or earlier steps.
    """
    generator = torch.Generator().manual_seed(seed)
    device = matches.positives.device
    background = torch.ones(candidates, dtype=torch.bool, device=device)
    background[matches.positives] = False
    background[matches.neutral] = False
    (negatives,) = background.nonzero(as_tuple=True)

    def draw(available: int, wanted: int) -> Tensor:
        return torch.randperm(available, generator=generator)[:wanted].to(device)

    chosen = draw(len(matches.positives), int(size * positive_share))
    return chosen, negatives[draw(len(negatives), size - len(chosen))]
