"""NMS of proposals: upright, level by level, and only until enough are found."""

from itertools import accumulate

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_area

from fsdet.runtime import uses_triton


def best_survivors(
    hulls: Tensor, scores: Tensor, counts: list[int], threshold: float, most: int
) -> tuple[Tensor, Tensor]:
    """The `most` best boxes that greedy suppression leaves within each group.

    Args:
        hulls: (N, 4), group after group, each by falling score. Empty ones never survive.
        counts: the size of each group.

    Returns:
        Indices by falling score, and whether each is a survivor rather than padding.
    """
    if uses_triton(hulls.device):
        from fsdet.geometry import triton_kernels

        kept = triton_kernels.survivors(hulls, (0, *accumulate(counts)), threshold, most)
        best = scores.where(kept, -torch.inf).argsort(descending=True, stable=True)[:most]
        return best, kept[best]

    groups = torch.repeat_interleave(torch.tensor(counts, device=hulls.device))
    order = scores.argsort(descending=True, stable=True)
    order, considered = order[box_area(hulls)[order] > 0], 3 * most
    while True:  # a box is suppressed only by better ones, so the best few often suffice
        best = order[:considered]
        best = best[batched_nms(hulls[best], scores[best], groups[best], threshold)[:most]]
        if len(best) == most or considered >= len(order):
            return best, torch.ones_like(best, dtype=torch.bool)
        considered *= 2
