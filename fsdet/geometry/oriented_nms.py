"""Greedy non-maximum suppression of oriented boxes."""

import torch
from torch import Tensor

from fsdet.geometry.oriented import hull
from fsdet.geometry.oriented_iou import hulls_touch, paired_iou

# Larger rounds compare more boxes that are about to be dropped; smaller ones make more calls.
_BOXES_PER_ROUND = 256


def nms(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """Drop each box whose IoU with a better, kept box of its group is above `threshold`.

    Each round settles the best few undecided boxes among themselves, and its winners then thin
    out all the others. Most of a detector's duplicates are thus compared with one box only.

    Args:
        boxes: (N, 5) oriented boxes.
        scores: (N,). Of equal scores, the earlier is the better.
        groups: (N,) integers, such as classes. Groups do not affect each other.
        threshold: an IoU, from 0 to 1.

    Returns:
        The indices of the kept boxes, by falling score.
    """
    hulls = hull(boxes.float())

    def may_clash(better: Tensor, worse: Tensor) -> Tensor:
        return hulls_touch(hulls[better], hulls[worse]) & (groups[better, None] == groups[worse])

    def clashes(better: Tensor, worse: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and columns of the candidate pairs that do overlap too much."""
        rows, columns = candidates.nonzero(as_tuple=True)
        clash = paired_iou(boxes[better[rows]], boxes[worse[columns]]) > threshold
        return rows[clash], columns[clash]

    undecided = scores.argsort(descending=True, stable=True)
    kept = []
    while True:
        best, rest = undecided[:_BOXES_PER_ROUND], undecided[_BOXES_PER_ROUND:]
        rivals = clashes(best, best, may_clash(best, best).triu(diagonal=1))
        winners = best[_survivors(len(best), *rivals)]
        kept.append(winners)
        if len(rest) == 0:
            return torch.cat(kept)
        _, beaten = clashes(winners, rest, may_clash(winners, rest))
        undecided = rest[beaten.bincount(minlength=len(rest)) == 0]


def _survivors(count: int, better: Tensor, worse: Tensor) -> list[int]:
    """Which of `count` ranks greedy suppression leaves, given clashing pairs sorted by `better`."""
    beaten = set()
    for winner, loser in zip(better.tolist(), worse.tolist(), strict=True):
        if winner not in beaten:
            beaten.add(loser)
    return [rank for rank in range(count) if rank not in beaten]
