"""The two box coders of Oriented R-CNN (Xie et al., ICCV 2021), always computed in float32.

The deltas are MMRotate's `le90` ones, except that the angle's has the opposite sign.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fsdet.geometry.oriented import canonical, rotate
from fsdet.replay.fixed import constant

_MIN_SIDE = 1e-2  # pixels; keeps the deltas of an empty box finite
_MAX_LOG_SCALE = math.log(1000 / 16)  # as in Faster R-CNN
_MAX_DELTA = 1e4  # beyond any real shift, and far from overflow


class MidpointCoder:
    """Codes an oriented box against an upright anchor, for the RPN.

    The six deltas are Faster R-CNN's four for the box's hull, then the top corner's x offset
    from the centre over the hull's width, and the rightmost corner's y offset over its height.
    Each is multiplied by its entry in `weights`.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        self.weights = tuple(weights)

    def get_deltas(self, anchors: Tensor, targets: Tensor) -> Tensor:
        """The (N, 6) deltas that take (N, 4) xyxy anchors to (N, 5) targets."""
        anchor_x, anchor_y, anchor_width, anchor_height = _upright_columns(anchors)
        x, y, width, height, angle = _oriented_columns(targets)

        # With the angle in [0, 90), the unturned top right is on top and bottom right is rightmost.
        width, height, angle = _undo_quarter_turns(width, height, angle, (angle / 90).floor())
        top_x, top_y = rotate(width / 2, -height / 2, angle)
        right_x, right_y = rotate(width / 2, height / 2, angle)
        hull_width, hull_height = 2 * right_x, -2 * top_y
        deltas = [
            (x - anchor_x) / anchor_width,
            (y - anchor_y) / anchor_height,
            (hull_width / anchor_width).log(),
            (hull_height / anchor_height).log(),
            top_x / hull_width,
            right_y / hull_height,
        ]
        return _weighted(deltas, self.weights)

    def apply_deltas(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        """The (N, 5) canonical boxes, maybe empty, that (N, 6) deltas make of (N, 4) anchors."""
        x, y, width, height = _upright_columns(anchors)
        dx, dy, dw, dh, top, right = _unweighted(deltas, self.weights)
        hull_width, hull_height = _scaled(width, dw), _scaled(height, dh)
        top_x, top_y = top.clamp(-0.5, 0.5) * hull_width, hull_height / -2
        right_x, right_y = hull_width / 2, right.clamp(-0.5, 0.5) * hull_height

        # The corners span a parallelogram. Stretching its shorter diagonal to the longer makes a
        # rectangle, whose axes bisect the diagonals.
        diagonal = 2 * torch.maximum(top_x.hypot(top_y), right_x.hypot(right_y))
        top_angle, right_angle = torch.atan2(-top_y, top_x), torch.atan2(-right_y, right_x)
        spread = (top_angle - right_angle) / 2
        boxes = [
            x + dx * width,
            y + dy * height,
            diagonal * spread.cos().abs(),
            diagonal * spread.sin().abs(),
            (right_angle + spread).rad2deg(),
        ]
        return canonical(torch.stack(boxes, dim=1))


class OrientedCoder:
    """Codes an oriented box against an oriented proposal, for the RoI head.

    The five deltas are the shift along the proposal's own axes over its sides, the logarithms of
    the sides' ratios, and the turn in radians. Each is multiplied by its entry in `weights`.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        self.weights = tuple(weights)

    def get_deltas(self, proposals: Tensor, targets: Tensor) -> Tensor:
        """The (N, 5) deltas that take (N, 5) proposals to (N, 5) targets by the smallest turn."""
        x, y, width, height, angle = _oriented_columns(proposals)
        new_x, new_y, new_width, new_height, new_angle = _oriented_columns(targets)
        along, across = rotate(new_x - x, new_y - y, -angle)
        turn = new_angle - angle
        quarters = (turn / 90).round()
        new_width, new_height, turn = _undo_quarter_turns(new_width, new_height, turn, quarters)
        deltas = [
            along / width,
            across / height,
            (new_width / width).log(),
            (new_height / height).log(),
            turn.deg2rad(),
        ]
        return _weighted(deltas, self.weights)

    def apply_deltas(self, deltas: Tensor, proposals: Tensor) -> Tensor:
        """The (N, 5) canonical boxes that (N, 5) deltas make of (N, 5) proposals."""
        x, y, width, height, angle = _oriented_columns(proposals)
        along, across, dw, dh, turn = _unweighted(deltas, self.weights)
        shift_x, shift_y = rotate(along * width, across * height, angle)
        width, height = _scaled(width, dw), _scaled(height, dh)
        boxes = [x + shift_x, y + shift_y, width, height, angle + turn.rad2deg()]
        return canonical(torch.stack(boxes, dim=1))


def _upright_columns(boxes: Tensor) -> tuple[Tensor, ...]:
    """The centres' x and y, widths and heights of (N, 4) xyxy boxes."""
    left, top, right, bottom = boxes.float().unbind(1)
    width, height = (right - left).clamp(min=_MIN_SIDE), (bottom - top).clamp(min=_MIN_SIDE)
    return (left + right) / 2, (top + bottom) / 2, width, height


def _oriented_columns(boxes: Tensor) -> tuple[Tensor, ...]:
    x, y, width, height, angle = boxes.float().unbind(1)
    return x, y, width.clamp(min=_MIN_SIDE), height.clamp(min=_MIN_SIDE), angle


def _undo_quarter_turns(
    width: Tensor, height: Tensor, angle: Tensor, quarters: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The sides and angle of the same boxes, described with `quarters` x 90 degrees less."""
    swap = quarters % 2 == 1
    return torch.where(swap, height, width), torch.where(swap, width, height), angle - 90 * quarters


def _scaled(side: Tensor, log_scale: Tensor) -> Tensor:
    return side * log_scale.clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE).exp()


def _weighted(columns: list[Tensor], weights: tuple[float, ...]) -> Tensor:
    deltas = torch.stack(columns, dim=1)
    return deltas * constant(weights, deltas.device)


def _unweighted(deltas: Tensor, weights: tuple[float, ...]) -> tuple[Tensor, ...]:
    deltas = deltas.float()
    return (deltas / constant(weights, deltas.device)).clamp(-_MAX_DELTA, _MAX_DELTA).unbind(1)
