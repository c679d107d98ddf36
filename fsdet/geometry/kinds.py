"""The seam between upright and oriented boxes: all that the detector asks of a box."""

from abc import ABC, abstractmethod
from typing import Protocol

import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.structures import Boxes, RotatedBoxes
from torch import Tensor
from torchvision.ops import batched_nms, box_area, clip_boxes_to_image

from fsdet.geometry import oriented, oriented_iou, oriented_nms
from fsdet.geometry.oriented_coders import MidpointCoder, OrientedCoder
from fsdet.replay.fixed import constant

Size = tuple[int, int]  # height, width


class Coder(Protocol):
    """Turns boxes into regression targets relative to other boxes, and back."""

    @property
    def weights(self) -> tuple[float, ...]: ...  # one a regressed number

    def get_deltas(self, sources: Tensor, targets: Tensor, /) -> Tensor: ...

    def apply_deltas(self, deltas: Tensor, sources: Tensor, /) -> Tensor: ...


class BoxKind(ABC):
    """Operations on (N, B) boxes in pixels. Polygons are (N, 4, 2), as x and y."""

    container: type[Boxes]  # how Detectron2's `Instances` hold these boxes

    @abstractmethod
    def proposal_coder(self, weights: tuple[float, ...]) -> Coder:
        """From upright anchors to boxes of this kind."""

    @abstractmethod
    def box_coder(self, weights: tuple[float, ...]) -> Coder:
        """From proposals to detections, both of this kind."""

    @abstractmethod
    def from_polygons(self, polygons: Tensor) -> Tensor:
        """The smallest box of this kind around each polygon."""

    @abstractmethod
    def to_polygons(self, boxes: Tensor) -> Tensor: ...

    @abstractmethod
    def hull(self, boxes: Tensor) -> Tensor:
        """(N, 4) as x1, y1, x2, y2."""

    @abstractmethod
    def sides(self, boxes: Tensor) -> Tensor:
        """(N, 2): width and height, along the box's own axes."""

    @abstractmethod
    def area(self, boxes: Tensor) -> Tensor: ...

    @abstractmethod
    def overlap(self, boxes: Tensor, others: Tensor) -> Tensor:
        """(N, M) intersection over union."""

    @abstractmethod
    def clip(self, boxes: Tensor, size: Size) -> Tensor: ...

    @abstractmethod
    def nms(self, boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
        """The indices that greedy suppression keeps within each group, by falling score."""

    @abstractmethod
    def points(self, boxes: Tensor, across: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
        """x and y at fractions of each box's width and height, with boxes on the last axis.

        `across` and `down` end in an axis of length 1. The results need only broadcast.
        """

    @abstractmethod
    def shift(self, boxes: Tensor, x: float, y: float) -> Tensor: ...

    def shared_area(self, boxes: Tensor, others: Tensor, iou: Tensor) -> Tensor:
        """(N, M) areas of intersection, from the pairs' `overlap`."""
        return iou / (1 + iou) * (self.area(boxes)[:, None] + self.area(others))

    def scale(self, boxes: Tensor, x: float, y: float) -> Tensor:
        if x == y == 1:
            return boxes
        return self.from_polygons(self.to_polygons(boxes) * boxes.new_tensor([x, y]))


class UprightCoder(Box2BoxTransform):
    def get_deltas(self, sources: Tensor, targets: Tensor, /) -> Tensor:
        """Detectron2's deltas, without its check of the sources, which waits for the GPU."""
        sides, new_sides = sources[:, 2:] - sources[:, :2], targets[:, 2:] - targets[:, :2]
        shift = (targets[:, :2] + new_sides / 2) - (sources[:, :2] + sides / 2)
        deltas = torch.cat([shift / sides, (new_sides / sides).log()], dim=1)
        return deltas * constant(self.weights, deltas.device)


class Upright(BoxKind):
    """x1, y1, x2, y2."""

    container = Boxes

    def proposal_coder(self, weights: tuple[float, ...]) -> Coder:
        return UprightCoder(weights)

    box_coder = proposal_coder

    def from_polygons(self, polygons: Tensor) -> Tensor:
        return torch.cat([polygons.amin(dim=1), polygons.amax(dim=1)], dim=1)

    def to_polygons(self, boxes: Tensor) -> Tensor:
        x1, y1, x2, y2 = boxes.unbind(dim=1)
        return torch.stack([x1, y1, x2, y1, x2, y2, x1, y2], dim=1).view(-1, 4, 2)

    def hull(self, boxes: Tensor) -> Tensor:
        return boxes

    def sides(self, boxes: Tensor) -> Tensor:
        return boxes[:, 2:] - boxes[:, :2]

    def area(self, boxes: Tensor) -> Tensor:
        return box_area(boxes)

    def overlap(self, boxes: Tensor, others: Tensor) -> Tensor:
        # One coordinate at a time: slicing pairs, as torchvision does, defeats vectorisation.
        x1, y1, x2, y2 = boxes.T[:, :, None]
        left, top, right, bottom = others.T.contiguous()
        width = torch.minimum(x2, right).sub_(torch.maximum(x1, left)).clamp_(min=0)
        height = torch.minimum(y2, bottom).sub_(torch.maximum(y1, top)).clamp_(min=0)
        shared = width.mul_(height)
        union = (box_area(boxes)[:, None] + box_area(others)).sub_(shared)
        return shared.div_(union.clamp_(min=1e-12))

    def share_inside(self, regions: Tensor, boxes: Tensor) -> Tensor:
        """(regions, boxes): the share of each box's area that lies within each region."""
        return self.shared_area(regions, boxes, self.overlap(regions, boxes)) / box_area(boxes)

    def clip(self, boxes: Tensor, size: Size) -> Tensor:
        return clip_boxes_to_image(boxes, size)

    def shift(self, boxes: Tensor, x: float, y: float) -> Tensor:
        return boxes + boxes.new_tensor([x, y, x, y])

    def nms(self, boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
        return batched_nms(boxes, scores, groups, threshold)

    def points(self, boxes: Tensor, across: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
        x1, y1, x2, y2 = boxes.T.contiguous()
        return x1 + across * (x2 - x1), y1 + down * (y2 - y1)


class Oriented(BoxKind):
    """Centre x, centre y, width, height, degrees counter-clockwise."""

    container = RotatedBoxes

    def proposal_coder(self, weights: tuple[float, ...]) -> Coder:
        return MidpointCoder(weights)

    def box_coder(self, weights: tuple[float, ...]) -> Coder:
        return OrientedCoder(weights)

    from_polygons = staticmethod(oriented.from_polygons)
    to_polygons = staticmethod(oriented.to_polygons)
    hull = staticmethod(oriented.hull)
    area = staticmethod(oriented.area)

    def sides(self, boxes: Tensor) -> Tensor:
        return boxes[:, 2:4]

    def overlap(self, boxes: Tensor, others: Tensor) -> Tensor:
        return oriented_iou.pairwise_iou(boxes, others)

    def clip(self, boxes: Tensor, size: Size) -> Tensor:
        return boxes  # cut by the image's edge, it would no longer be a rectangle

    def shift(self, boxes: Tensor, x: float, y: float) -> Tensor:
        return boxes + boxes.new_tensor([x, y, 0, 0, 0])

    def nms(self, boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
        return oriented_nms.nms(boxes, scores, groups, threshold)

    def points(self, boxes: Tensor, across: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
        x, y, width, height, degrees = boxes.T.contiguous()
        angle = degrees.deg2rad()
        cos, sin = angle.cos(), angle.sin()
        u, v = (across - 0.5) * width, (down - 0.5) * height
        return (x + u * cos) + v * sin, (y - u * sin) + v * cos


UPRIGHT = Upright()
BOX_KINDS: dict[str, BoxKind] = {"upright": UPRIGHT, "oriented": Oriented()}
