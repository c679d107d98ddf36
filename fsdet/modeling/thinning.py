"""From all the boxes that the second stage judged, one for each object."""

import torch
from torch import Tensor

from fsdet.geometry.kinds import BoxKind, Size

NESTED = 0.8  # the share of the smaller box that lies within the other


def best_shown(
    kind: BoxKind, boxes: Tensor, scores: Tensor, classes: Tensor, size: Size, threshold: float
) -> Tensor:
    """The indices that NMS keeps of the boxes in an image of `size`, by falling score."""
    # Oriented boxes are not clipped, and one off the image has pooled nothing but zeros.
    left, top, right, bottom = kind.hull(boxes).unbind(dim=1)
    shown = ((right > 0) & (bottom > 0) & (left < size[1]) & (top < size[0])).nonzero()[:, 0]
    return shown[kind.nms(boxes[shown], scores[shown], classes[shown], threshold)]


def is_nested(kind: BoxKind, boxes: Tensor, classes: Tensor) -> Tensor:
    """Whether each box lies in, or around, an earlier one of its class. NMS lets those by."""
    iou, areas = kind.overlap(boxes, boxes), kind.area(boxes)
    nested = kind.shared_area(boxes, boxes, iou) > NESTED * torch.minimum(areas[:, None], areas)
    return (nested & (classes[:, None] == classes)).triu(1).any(dim=0)
