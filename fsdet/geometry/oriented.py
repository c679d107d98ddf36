"""Conversions of oriented boxes.

A box is a row (cx, cy, w, h, angle): pixels with y pointing down, and degrees counter-clockwise
on screen. Its w side runs along (cos, -sin) and its h side along (sin, cos).
"""

import torch
from torch import Tensor

# Sides this close, as a share of their length, differ only by rounding.
_SQUARE_TOLERANCE = 1e-5
_EVEN_GROWTH = 1e-3  # the cost of changing a box's shape, against that of missing its hull


def area(boxes: Tensor) -> Tensor:
    """The (N,) areas of (N, 5) boxes, in square pixels."""
    return boxes[:, 2] * boxes[:, 3]


def hull(boxes: Tensor) -> Tensor:
    """The (N, 4) upright boxes (x1, y1, x2, y2) that just enclose (N, 5) boxes."""
    x, y, width, height, angle = boxes.unbind(1)
    radians = angle.deg2rad()
    cos, sin = radians.cos().abs() / 2, radians.sin().abs() / 2
    reach_x, reach_y = width * cos + height * sin, width * sin + height * cos
    return torch.stack([x - reach_x, y - reach_y, x + reach_x, y + reach_y], dim=1)


def fit_to_hulls(boxes: Tensor, hulls: Tensor) -> Tensor:
    """(N, 5) boxes moved onto (N, 4) hulls at their own angles, with sides to fill those hulls.

    Near 45 degrees a hull says little about the two sides, so there their ratio is kept too.
    """
    sides, radians = boxes[:, 2:4].clamp(min=1e-3), boxes[:, 4].deg2rad()
    cos, sin = radians.cos().abs(), radians.sin().abs()
    # A hull's sides are `spans` times the box's, each of which is to grow by a factor.
    spans = torch.stack([cos, sin, sin, cos], dim=1).view(-1, 2, 2) * sides[:, None]
    wanted = hulls[:, 2:] - hulls[:, :2]
    spans, even = (
        spans / wanted.sum(dim=1)[:, None, None],
        torch.tensor([[1, -1], [-1, 1]]).to(boxes),
    )
    wanted = wanted / wanted.sum(dim=1, keepdim=True)
    factors = torch.linalg.solve(
        spans.mT @ spans + _EVEN_GROWTH * even, spans.mT @ wanted[..., None]
    )
    centres = (hulls[:, :2] + hulls[:, 2:]) / 2
    return torch.cat([centres, sides * factors[..., 0].clamp(min=0.25), boxes[:, 4:]], dim=1)


def canonical(boxes: Tensor) -> Tensor:
    """The same (N, 5) boxes with w >= h and the angle in [-90, 90), or [-45, 45) for a square."""
    x, y, width, height, angle = boxes.unbind(1)
    long, short = torch.maximum(width, height), torch.minimum(width, height)
    period = torch.where(short >= long * (1 - _SQUARE_TOLERANCE), 90, 180)
    angle = torch.where(width < height, angle + 90, angle) % period
    angle = torch.where(angle < period / 2, angle, angle - period)
    return torch.stack([x, y, long, short, angle], dim=1)


def confine(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """(N, 5) boxes with centres inside an image of `size`, and sides at most twice its longer."""
    extent = torch.as_tensor(size).to(boxes)
    most = torch.cat([extent.flip(0), 2 * extent.max().expand(2)])
    return torch.cat([boxes[:, :4].clamp(min=0).minimum(most), boxes[:, 4:]], dim=1)


def to_polygons(boxes: Tensor) -> Tensor:
    """The (N, 4, 2) corners of (N, 5) boxes, clockwise on screen from the unturned top left."""
    x, y, width, height, angle = boxes.unbind(1)
    corner_x, corner_y = corner_offsets(width, height, angle)
    return torch.stack([(x + corner_x).T, (y + corner_y).T], dim=2)


def from_polygons(polygons: Tensor) -> Tensor:
    """The (N, 5) canonical boxes of least area around (N, 4, 2) corners in any order."""
    # Several rectangles can tie for the least area. Sorted corners always pick the same one.
    points = polygons.double()
    for axis in (0, 1):
        points = points.take_along_dim(points[..., axis, None].argsort(dim=1, stable=True), dim=1)

    # The best rectangle has a side along the convex hull, so along one of the six corner pairs.
    first, second = torch.triu_indices(4, 4, offset=1, device=points.device)
    step_x, step_y = (points[:, second] - points[:, first]).unbind(2)
    angle = torch.atan2(-step_y, step_x).rad2deg()
    along, across = rotate(points[:, None, :, 0], points[:, None, :, 1], -angle[..., None])
    (left, right), (top, bottom) = along.aminmax(dim=2), across.aminmax(dim=2)
    x, y = rotate((left + right) / 2, (top + bottom) / 2, angle)
    width, height = right - left, bottom - top

    candidates = torch.stack([x, y, width, height, angle], dim=2)
    best = (width * height).argmin(dim=1)
    return canonical(candidates.take_along_dim(best[:, None, None], dim=1)[:, 0].float())


def rotate(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Turn vectors by `angle` degrees, counter-clockwise on screen. The arguments broadcast."""
    radians = angle.deg2rad()
    cos, sin = radians.cos(), radians.sin()
    return x * cos + y * sin, y * cos - x * sin


def corner_offsets(width: Tensor, height: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """The (4, N) x and y of N boxes' corners from their centres, in the order of `to_polygons`."""
    right, bottom = width / 2, height / 2
    left, top = -right, -bottom
    x, y = torch.stack([left, right, right, left]), torch.stack([top, top, bottom, bottom])
    return rotate(x, y, angle)
