"""A feature pyramid whose sizes are the graph's own values, and RGAM's gates on it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fsdet.modeling.fgo2d.rgam import HybridAttention


class GraphPyramid:
    """`table` and `layout` are as in `Pyramid`, for the `pooled` finest levels."""

    def __init__(self, maps: Sequence[Tensor], strides: tuple[int, ...], pooled: int) -> None:
        self.maps, self.strides = maps, strides  # each map is (1, channels, height, width)
        maps = maps[:pooled]
        self.table = torch.cat([as_rows(level) for level in maps])
        heights, widths = (torch.stack([_side(level, axis) for level in maps]) for axis in (2, 3))
        starts = (heights * widths).cumsum(0) - heights * widths
        self.layout = torch.stack([starts, heights, widths, torch.tensor(strides[:pooled])]).int()


def as_rows(level: Tensor) -> Tensor:
    """(1, channels, height, width) to (positions, channels)."""
    return level.permute(0, 2, 3, 1).reshape(-1, int(level.size(1)))


def gated(
    attention: HybridAttention, maps: Sequence[Tensor], strides: Sequence[int], size: Tensor
) -> list[Tensor]:
    """`attention`'s result. `size` is the image's height and width, before padding."""
    grid, means, owners = attention.grid, [], []
    for level, stride in zip(maps, strides, strict=True):
        used = (size + (stride - 1)) // stride
        down, line_cells = _cells(used[0], level.size(2), grid)
        across, column_cells = _cells(used[1], level.size(3), grid)
        means.append((down @ level[0] @ across.T).flatten(1).T)
        owners.append(line_cells[:, None] * grid + column_cells)
    gates = attention.gates(torch.stack(means))
    return [level * gates[i].T[:, owners[i]] for i, level in enumerate(maps)]


def _cells(used: Tensor, padded: int, grid: int) -> tuple[Tensor, Tensor]:
    """Along one axis: (grid, padded) weights that average each cell, and each position's cell."""
    positions, cells = torch.arange(padded), torch.arange(grid)[:, None]
    inside = ((positions + 1) * grid > cells * used) & (positions * grid < (cells + 1) * used)
    owners = ((2 * positions + 1) * grid // (2 * used)).clamp(max=grid - 1)
    return inside.float() / inside.float().sum(dim=1, keepdim=True), owners


def _side(level: Tensor, axis: int) -> Tensor:
    return torch.as_tensor(level.size(axis))
