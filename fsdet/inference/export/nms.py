"""Non-maximum suppression of both kinds of box, in forms that a graph can hold."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms

from fsdet.geometry.oriented import hull
from fsdet.geometry.oriented_iou import exact_iou, hulls_touch
from fsdet.inference.export.tracing import repeat

_BOXES_PER_ROUND = 128


def upright_nms(
    boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float, most: int = 2**31
) -> Tensor:
    """As `BoxKind.nms`, but stopping at `most` boxes. Groups are moved apart, to share one run."""
    extent = 2 * torch.cat([boxes.flatten().abs(), boxes.new_ones(1)]).max()
    apart = boxes + (groups.float() * extent)[:, None]
    return _Suppression.apply(apart[None], scores[None, None], threshold, most)[:, 2]


class _Suppression(torch.autograd.Function):
    """ONNX's `NonMaxSuppression`, for one image and one class."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, threshold: float, most: int) -> Tensor:
        return nms(boxes[0], scores[0, 0], threshold)[:most, None] * torch.tensor([0, 0, 1])

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, threshold: float, most: int) -> Any:
        limits = (graph.op("Constant", value_t=torch.tensor([n])) for n in (most, float(threshold)))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)


def oriented_nms(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """As `BoxKind.nms`."""
    order = scores.argsort(descending=True, stable=True)
    boxes, ranks = boxes[order], torch.arange(order.size(0))
    arguments = boxes, hull(boxes), groups[order]
    _, kept = repeat(partial(_settle, threshold), (ranks, ranks[:0]), *arguments)
    return order[kept.sort().values]


def _settle(
    threshold: float, undecided: Tensor, kept: Tensor, boxes: Tensor, hulls: Tensor, groups: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One round, on ranks. A box that no better undecided one overlaps wins, and drops others."""

    def beaten(better: Tensor, worse: Tensor) -> Tensor:
        near = hulls_touch(hulls[better], hulls[worse]) & (groups[better][:, None] == groups[worse])
        rows, columns = (near & (better[:, None] < worse)).nonzero(as_tuple=True)
        clash = exact_iou(boxes[better[rows]], boxes[worse[columns]]) > threshold
        return torch.zeros_like(worse).scatter(0, columns[clash], 1) > 0

    best = undecided[:_BOXES_PER_ROUND]
    waits = beaten(best, best)
    winners, rest = best[~waits], torch.cat([best[waits], undecided[_BOXES_PER_ROUND:]])
    rest = rest[~beaten(winners, rest)]
    return torch.as_tensor(rest.size(0)) > 0, rest, torch.cat([kept, winners])
