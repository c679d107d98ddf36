"""RoI pooling from the same taps as `fsdet.geometry.pooling`, with gathers and matrix products.

ONNX's own `RoiAlign` takes neither oriented boxes nor channels-last features.
"""

from functools import partial

import torch
from torch import Tensor

from fsdet.geometry.kinds import BoxKind
from fsdet.geometry.pooling import assign_levels, box_taps, sample_grids
from fsdet.inference.export.pyramid import GraphPyramid
from fsdet.inference.export.tracing import join_each

_TAPS_AT_ONCE = 2**11  # so that the gathered rows stay in the processor's cache
_GRID_BASE = 2**20  # more than any box's samples along a bin


def pool(
    pyramid: GraphPyramid,
    boxes: Tensor,
    kind: BoxKind,
    levels: int,
    bins: int,
    samples: int,
    edge_to_edge: bool,
) -> Tensor:
    """(N, bins, bins, channels) for at least one box."""
    table, channels = pyramid.table, int(pyramid.table.size(1))
    layout = pyramid.layout[:, assign_levels(kind.area(boxes), pyramid.strides[:levels])]
    if samples := 1 if edge_to_edge else samples:
        taps = box_taps(boxes, kind, layout, bins, samples, samples, edge_to_edge)
        return _weighted_rows(table, *taps, bins).reshape(-1, bins, bins, channels)

    grids = sample_grids(boxes, kind, layout, bins).long()
    codes = grids[:, 0] * _GRID_BASE + grids[:, 1]
    order = codes.argsort(stable=True)
    ranked = codes[order]
    distinct = torch.cat([ranked[:1], ranked[1:][ranked[1:] != ranked[:-1]]])
    count = torch.as_tensor(distinct.size(0))
    body = partial(_pool_group, kind, bins)
    pooled = join_each(count, body, distinct, codes, boxes, layout, table)[0]
    return pooled.reshape(-1, bins, bins, channels)[order.argsort()]


def _pool_group(
    kind: BoxKind,
    bins: int,
    group: Tensor,
    distinct: Tensor,
    codes: Tensor,
    boxes: Tensor,
    layout: Tensor,
    table: Tensor,
) -> Tensor:
    """The bins of all the boxes that share one grid of samples."""
    code = distinct[group]
    members = (codes == code).nonzero()[:, 0]
    across, down = code // _GRID_BASE, code % _GRID_BASE
    taps = box_taps(boxes[members], kind, layout[:, members], bins, across, down)  # type: ignore[arg-type]
    return _weighted_rows(table, *taps, bins)


def _weighted_rows(table: Tensor, rows: Tensor, weights: Tensor, bins: int) -> Tensor:
    """(N * bins * bins, 1, channels) from (N, taps) rows and weights."""
    per_bin = torch.as_tensor(rows.size(1)) // bins**2
    rows, weights = rows.reshape(-1, per_bin), weights.reshape(-1, 1, per_bin)  # type: ignore[call-overload]
    step = (per_bin + (_TAPS_AT_ONCE - 1)) // per_bin
    count = (rows.size(0) + step - 1) // step
    return join_each(count, _weighted_part, step, table, rows, weights)[0]


def _weighted_part(
    part: Tensor, step: Tensor, table: Tensor, rows: Tensor, weights: Tensor
) -> Tensor:
    bins = slice(part * step, part * step + step)
    return weights[bins] @ torch.embedding(table, rows[bins])
