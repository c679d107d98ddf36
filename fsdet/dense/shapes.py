"""Convex shapes as support functions, so that one piece of code serves both kinds of box.

A shape is a row of `DIRECTIONS` numbers: how far it reaches along each of that many evenly spaced
directions, starting along x and turning towards y. A weighted mean of such rows is a shape too.
A frame is the index of a direction, and stands for axes turned to it; frame 0 is upright.
"""

import math

import torch
from torch import Tensor

DIRECTIONS = 144
_QUARTER = DIRECTIONS // 4


def angles(like: Tensor) -> Tensor:
    """(DIRECTIONS,) in radians, on the device of `like`."""
    return torch.arange(DIRECTIONS, device=like.device) * (2 * math.pi / DIRECTIONS)


def unit_vectors(like: Tensor) -> Tensor:
    """(2, DIRECTIONS): x and y."""
    return torch.stack([angles(like).cos(), angles(like).sin()])


def around_points(points: Tensor) -> Tensor:
    """The shapes of the convex hulls of (..., P, 2) points."""
    return (points @ unit_vectors(points)).amax(dim=-2)


def ellipses_in(boxes: Tensor) -> Tensor:
    """The shapes of the ellipses that fill (N, 4) upright boxes."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    units = unit_vectors(boxes)
    return centres @ units + (halves.square() @ units.square()).sqrt()


def upright_boxes(shapes: Tensor) -> Tensor:
    """(..., 4) as x1, y1, x2, y2."""
    right, down, left, up = shapes[..., ::_QUARTER].unbind(dim=-1)
    return torch.stack([-left, -up, right, down], dim=-1)


def boxes_in_frames(shapes: Tensor, frames: Tensor) -> Tensor:
    """The (N, M, 4) boxes around (N, M, DIRECTIONS) shapes, in the axes of the (N,) `frames`."""
    turns = torch.tensor([2, 3, 0, 1], device=frames.device) * _QUARTER
    sides = ((frames[:, None] + turns) % DIRECTIONS)[:, None].expand(-1, shapes.shape[1], -1)
    return shapes.gather(2, sides) * shapes.new_tensor([-1, -1, 1, 1])


def tightest_frames(shapes: Tensor) -> Tensor:
    """For (N, DIRECTIONS) shapes, the frame in which each one's box has the least area."""
    widths = shapes[:, : 2 * _QUARTER] + shapes[:, 2 * _QUARTER :]
    return (widths[:, :_QUARTER] * widths[:, _QUARTER:]).argmin(dim=1)


def corners(boxes: Tensor, frames: Tensor) -> Tensor:
    """The (N, 4, 2) corners in the image, clockwise on screen, of (N, 4) boxes in `frames`."""
    left, top, right, bottom = boxes.unbind(dim=1)
    along = torch.stack([left, right, right, left], dim=1)
    across = torch.stack([top, top, bottom, bottom], dim=1)
    cos, sin = unit_vectors(boxes)[:, frames, None]
    return torch.stack([along * cos - across * sin, along * sin + across * cos], dim=2)


def outlines(shapes: Tensor, step: int = 4) -> Tensor:
    """(N, DIRECTIONS / step, 2): polygons that touch the shapes in every `step`-th direction."""
    reach, (cos, sin) = shapes[:, ::step], unit_vectors(shapes)[:, ::step]
    later, next_cos, next_sin = (values.roll(-1, dims=-1) for values in (reach, cos, sin))
    points = [reach * next_sin - later * sin, later * cos - reach * next_cos]
    return torch.stack(points, dim=2) / math.sin(2 * math.pi * step / DIRECTIONS)


def paired_iou(one: Tensor, other: Tensor) -> Tensor:
    """Of upright (..., 4) boxes, which broadcast."""
    low = torch.maximum(one[..., :2], other[..., :2])
    shared = _area((torch.minimum(one[..., 2:], other[..., 2:]) - low).clamp(min=0))
    areas = _area(one[..., 2:] - one[..., :2]) + _area(other[..., 2:] - other[..., :2])
    return shared / (areas - shared).clamp(min=1e-6)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
