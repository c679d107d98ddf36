"""Both kinds of box, with the overlap and NMS in forms that a graph can hold."""

import torch
from torch import Tensor

from fsdet.geometry.kinds import BoxKind, Oriented, Size, Upright
from fsdet.geometry.oriented import hull
from fsdet.geometry.oriented_iou import exact_iou, hulls_touch
from fsdet.inference.export.nms import oriented_nms, upright_nms


class _GraphUpright(Upright):
    def clip(self, boxes: Tensor, size: Size) -> Tensor:
        return boxes.clamp(min=0).minimum(torch.as_tensor(size).float()[[1, 0, 1, 0]])

    def nms(self, boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
        return upright_nms(boxes, scores, groups, threshold)


class _GraphOriented(Oriented):
    nms = staticmethod(oriented_nms)

    def overlap(self, boxes: Tensor, others: Tensor) -> Tensor:
        near = hulls_touch(hull(boxes), hull(others))
        rows, columns = near.nonzero(as_tuple=True)
        iou = exact_iou(boxes[rows], others[columns])
        return torch.zeros_like(near, dtype=iou.dtype).index_put((rows, columns), iou)


def graph_kind(kind: BoxKind) -> BoxKind:
    return _GraphOriented() if isinstance(kind, Oriented) else _GraphUpright()
