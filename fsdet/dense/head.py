"""A small one-stage head, after CenterNet and FCOS: at every cell, is an object centred here?"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsdet.dense import shapes
from fsdet.dense.encoder import STRIDE
from fsdet.dense.ranking import Ranking

UNIT = 20.0  # pixels, the distance that an output of 0 stands for
_LEAST_CENTRE = 0.1  # the score from which a peak is looked at more closely
_SHORTER, _LONGER = 5.0, 3.0  # how many times, than any given box, a detection may be
_USUAL_SPREAD = 0.3  # of the log of a class's sizes


class Maps(NamedTuple):
    """Each is (B, rows, columns, ...), at stride 8."""

    centres: Tensor  # a logit for each class, that an object's centre is here
    foreground: Tensor  # a logit for each class, that the cell lies on an object
    distances: Tensor  # pixels to the left, top, right and bottom of the object's upright box
    turn: Tensor  # for oriented boxes: as `encode_turn` gives it


class Proposals(NamedTuple):
    boxes: Tensor  # (N, 4) upright
    shapes: Tensor  # (N, DIRECTIONS): the ellipse in that box, or the turned rectangle
    frames: Tensor  # (N,) along whose axes the head's own box lies
    scores: Tensor
    classes: Tensor


class DenseHead(nn.Module):
    lengths: Tensor  # (classes, 2): the least and greatest long side that is reported, in pixels

    def __init__(
        self,
        channels: Sequence[int],
        strides: Sequence[int],
        classes: int,
        width: int,
        oriented: bool,
    ) -> None:
        """`channels` and `strides` are the encoder's."""
        super().__init__()
        self.strides, self.classes, self.oriented = strides, classes, oriented
        self.laterals: Any = nn.ModuleList(nn.Linear(count, width) for count in channels)
        self.mix: Any = nn.Conv2d(width, width, 3, padding=1)
        self._outputs = [classes, classes, 4, 6 * oriented]
        self.output = nn.Linear(width, sum(self._outputs))
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias.zero_()[: 2 * classes] = -2
        self.ranking = Ranking(classes)
        self.register_buffer("lengths", torch.tensor([[0.0, 1e4]] * classes))

    def note_examples(self, label: int, boxes: Tensor, recovery: float) -> None:
        """Keep how large a class's given (N, 4) boxes are, and how well SAM recovers them."""
        sides = boxes[:, 2:] - boxes[:, :2]
        logs, lengths = sides.log().mean(dim=1), sides.amax(dim=1)
        # Few boxes say little about the spread, so it starts from a usual one.
        spread = (((logs - logs.mean()).square().sum() + _USUAL_SPREAD**2) / len(logs)).sqrt()
        self.ranking.sizes[label] = torch.stack([logs.mean(), spread])
        self.ranking.recovery[label] = recovery
        self.lengths[label] = torch.stack([lengths.min() / _SHORTER, lengths.max() * _LONGER])

    def forward(self, features: Sequence[Tensor], kept: Sequence[Tensor] = ()) -> Maps:
        """`kept` is for dropout: a factor for each channel of each level of `features`."""
        dtype, sums = features[0].dtype, dict[int, Tensor]()
        for number, (level, lateral) in enumerate(zip(features, self.laterals, strict=True)):
            weight = lateral.weight * kept[number] if kept else lateral.weight
            stride, part = (
                self.strides[number],
                F.linear(level, weight.to(dtype), lateral.bias.to(dtype)),
            )
            sums[stride] = sums[stride] + part if stride in sums else part
        x, *finer = (sums[stride].permute(0, 3, 1, 2) for stride in sorted(sums, reverse=True))
        for level in finer:
            x = level + F.interpolate(x.float(), scale_factor=2, mode="bilinear").to(dtype)
        x = x.relu()
        x = x + F.conv2d(x, self.mix.weight.to(dtype), self.mix.bias.to(dtype), padding=1).relu()
        outputs = self.output(x.permute(0, 2, 3, 1).float()).split(self._outputs, dim=-1)
        return Maps(outputs[0], outputs[1], outputs[2].clamp(-4, 3).exp() * UNIT, outputs[3])

    def propose(self, maps: Maps, size: Tensor) -> Proposals:
        """The peaks in one image's maps. `size` is its width and height before padding."""
        heat, classes = maps.centres[0].sigmoid().max(dim=-1)
        cells = cell_centres(heat)
        is_peak = heat == F.max_pool2d(heat[None], 3, 1, 1)[0]
        y, x = (is_peak & (heat > _LEAST_CENTRE) & (cells < size + STRIDE / 2).all(-1)).nonzero().T

        # The cells around a peak vote on its box.
        near, far = maps.distances[0].chunk(2, dim=-1)
        votes = torch.cat([cells - near, cells + far, maps.turn[0]], dim=-1).permute(2, 0, 1)
        weights = heat[None].square()
        votes = (
            F.avg_pool2d(votes * weights, 3, 1, 1)[:, y, x]
            / F.avg_pool2d(weights, 3, 1, 1)[:, y, x]
        )
        boxes = votes[:4].T.clamp(min=0).minimum(size.repeat(2))
        if self.oriented:
            outlines, frames = _decode_turn(votes[4:].T, boxes)
        else:
            outlines, frames = shapes.ellipses_in(boxes), torch.zeros_like(x)
        return Proposals(boxes, outlines, frames, heat[y, x], classes[y, x])


def cell_centres(like: Tensor) -> Tensor:
    """(rows, columns, 2): x and y in pixels, for a (rows, columns) map."""
    y, x = (torch.arange(n, device=like.device) for n in like.shape)
    return (torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2) + 0.5) * STRIDE


def encode_turn(long: Tensor, short: Tensor, radians: Tensor) -> Tensor:
    """(N, 6): the logs of two sides, and the long one's direction as two harmonics.

    The second harmonic fades as the box nears a square, whose angle only the fourth can tell.
    """
    twice, four_times, slimness = 2 * radians, 4 * radians, 1 - short / long
    waves = [slimness * twice.cos(), slimness * twice.sin(), four_times.cos(), four_times.sin()]
    return torch.stack([(long / UNIT).log(), (short / UNIT).log(), *waves], dim=1)


def _decode_turn(turn: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Rectangles centred in `boxes`, as shapes, and their frames."""
    half_turn = shapes.angles(turn)[: shapes.DIRECTIONS // 2]
    waves = [
        f(k * half_turn) * gain for k, gain in ((2, 4), (4, 1)) for f in (torch.cos, torch.sin)
    ]
    frames = (turn[:, 2:] @ torch.stack(waves)).argmax(dim=1)
    halves = turn[:, :2].clamp(-4, 4).exp() * UNIT / 2
    corners = shapes.corners(torch.cat([-halves, halves], dim=1), frames)
    return shapes.around_points(corners + (boxes[:, None, :2] + boxes[:, None, 2:]) / 2), frames
