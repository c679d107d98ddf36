"""RoIAlign for either kind of box and all pyramid levels, as a weighted gather or a GPU kernel."""

import math

import torch
from torch import Tensor

from fsdet.geometry.kinds import BoxKind
from fsdet.geometry.pyramid import Pyramid
from fsdet.runtime import uses_triton


def pool(
    pyramid: Pyramid,
    boxes: Tensor,
    kind: BoxKind,
    levels: int,
    bins: int,
    samples: int,
    edge_to_edge: bool = False,
) -> Tensor:
    """The values of Detectron2's `ROIAlignV2` and `ROIAlignRotated`, as (N, bins, bins, channels).

    Args:
        boxes: (N, B), in pixels.
        levels: how many of the pyramid's finest levels to pool from.
        samples: points along each side of a bin; 0 takes one for each position that it spans.
        edge_to_edge: as `grid_sample` pools instead: one point a bin, the outer ones on the box's
            edges, and zeros around the map.
    """
    shape = (len(boxes), bins, bins, pyramid.table.shape[1])
    if len(boxes) == 0:
        return pyramid.table.new_zeros(shape)
    layout = pyramid.layout[:, assign_levels(kind.area(boxes), pyramid.strides[:levels])]
    if uses_triton(boxes.device) and not edge_to_edge:
        from fsdet.geometry import triton_kernels

        grids = layout.new_full((len(boxes), 2), samples)
        grids = grids if samples else sample_grids(boxes, kind, layout, bins)
        return triton_kernels.pool(pyramid.table, kind.to_polygons(boxes), layout.T, grids, bins)
    if samples := 1 if edge_to_edge else samples:
        rows, weights = box_taps(boxes, kind, layout, bins, samples, samples, edge_to_edge)
        counts = rows.new_full((len(boxes),), 4 * samples**2)
    else:
        rows, weights, counts = _adaptive_taps(boxes, kind, layout, bins)
    counts = counts.repeat_interleave(bins**2)
    return pyramid.gather(rows.flatten(), weights.flatten(), counts).view(shape)


def assign_levels(areas: Tensor, strides: tuple[int, ...]) -> Tensor:
    """Eq. 1 of the FPN paper: a 224 px box is pooled at stride 16."""
    level = torch.floor(4 + torch.log2(areas.sqrt() / 224 + 1e-8)) - math.log2(strides[0])
    return level.clamp(0, len(strides) - 1).long()


def sample_grids(boxes: Tensor, kind: BoxKind, layout: Tensor, bins: int) -> Tensor:
    """(N, 2): the points across and down a bin, at one for each position that it spans."""
    return (kind.sides(boxes) / layout[3, :, None] / bins).ceil().clamp(min=1).int()


def _adaptive_taps(
    boxes: Tensor, kind: BoxKind, layout: Tensor, bins: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Flat rows and weights, and each box's taps a bin. Boxes with one grid go together."""
    grids = sample_grids(boxes, kind, layout, bins)
    members: dict[tuple[int, int], list[int]] = {}
    for box, (across, down) in enumerate(grids.tolist()):
        members.setdefault((across, down), []).append(box)
    taps: dict[int, tuple[Tensor, Tensor]] = {}
    for grid, group in members.items():
        rows, weights = box_taps(boxes[group], kind, layout[:, group], bins, *grid)
        taps.update(zip(group, zip(rows, weights, strict=True), strict=True))
    all_rows, all_weights = zip(*(taps[box] for box in range(len(boxes))), strict=True)
    return torch.cat(all_rows), torch.cat(all_weights), 4 * grids[:, 0] * grids[:, 1]


def box_taps(
    boxes: Tensor,
    kind: BoxKind,
    layout: Tensor,
    bins: int,
    across: int,
    down: int,
    edge_to_edge: bool = False,
) -> tuple[Tensor, Tensor]:
    """The table rows that each box reads and their weights, both (N, taps), bin by bin."""
    start, height, width, stride = layout

    def fractions(samples: int) -> Tensor:
        if edge_to_edge:
            return torch.linspace(0, 1, bins, device=boxes.device)
        return (torch.arange(bins * samples, device=boxes.device) + 0.5) / (bins * samples)

    # Axes: bin row, bin column, sample row, sample column, box. Boxes come last to vectorise.
    x, y = kind.points(
        boxes, fractions(across).view(1, bins, 1, -1, 1), fractions(down).view(bins, 1, -1, 1, 1)
    )
    columns, column_weights = _neighbours(x / stride - 0.5, width, fades=edge_to_edge)
    lines, line_weights = _neighbours(y / stride - 0.5, height, fades=edge_to_edge)
    rows = (start + lines * width).unsqueeze(-2) + columns.unsqueeze(-3)
    weights = (line_weights / (across * down)).unsqueeze(-2) * column_weights.unsqueeze(-3)
    return rows.flatten(0, -2).T.contiguous(), weights.flatten(0, -2).T.contiguous()


def _neighbours(position: Tensor, length: Tensor, fades: bool) -> tuple[Tensor, Tensor]:
    """Linear interpolation along one axis: (..., N) to two indices and weights, (..., 2, N)."""
    last = length - 1
    if fades:
        inside = torch.minimum(position + 1, length - position).clamp(0, 1)
    else:
        inside = (position >= -1) & (position <= length)
    position = position.clamp(min=0).minimum(last)
    low = position.int()
    share = position - low
    indices = torch.stack([low, (low + 1).minimum(last)], dim=-2)
    return indices, torch.stack([(1 - share) * inside, share * inside], dim=-2)
