"""Suppression and pooling as GPU kernels. Import this only where `runtime.uses_triton`."""

from itertools import pairwise
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fsdet.replay.fixed import constant


def survivors(hulls: Tensor, starts: tuple[int, ...], threshold: float, most: int) -> Tensor:
    """A mask of the first `most` boxes that NMS keeps, in each group from one start to the next."""
    kept = torch.zeros(len(hulls), dtype=torch.bool, device=hulls.device)
    sizes = [end - start for start, end in pairwise(starts)]
    block = triton.next_power_of_2(max(sizes))
    with torch.cuda.device_of(hulls):
        _suppress[(len(sizes),)](
            hulls.contiguous(),
            constant(starts, hulls.device, torch.int32),
            kept,
            threshold,
            most,
            BLOCK=block,
            num_warps=min(32, max(1, block // 256)),
        )
    return kept


@triton.jit
def _suppress(hulls, starts, kept, threshold, most, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """One program a group: keep the first box that is left, and drop those that it overlaps."""
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    rows = start + tl.arange(0, BLOCK)
    left = tl.load(hulls + 4 * rows, rows < end, 0.0)
    top = tl.load(hulls + 4 * rows + 1, rows < end, 0.0)
    right = tl.load(hulls + 4 * rows + 2, rows < end, 0.0)
    bottom = tl.load(hulls + 4 * rows + 3, rows < end, 0.0)
    areas = (right - left) * (bottom - top)
    remaining = tl.where(areas > 0, rows, end)
    best, count = tl.min(remaining), 0
    while (best < end) & (count < most):
        tl.store(kept + best, 1)
        x1, y1 = tl.load(hulls + 4 * best), tl.load(hulls + 4 * best + 1)
        x2, y2 = tl.load(hulls + 4 * best + 2), tl.load(hulls + 4 * best + 3)
        width = tl.maximum(tl.minimum(x2, right) - tl.maximum(x1, left), 0.0)
        shared = width * tl.maximum(tl.minimum(y2, bottom) - tl.maximum(y1, top), 0.0)
        clashes = shared > threshold * (areas + (x2 - x1) * (y2 - y1) - shared)
        remaining = tl.where(clashes | (rows == best), end, remaining)
        best, count = tl.min(remaining), count + 1


def pool(table: Tensor, corners: Tensor, layouts: Tensor, grids: Tensor, bins: int) -> Tensor:
    """RoIAlign, as (N, bins, bins, channels).

    Args:
        corners: (N, 4, 2) pixels, clockwise from each box's own top left.
        layouts: (N, 4): the first row, height, width and stride of each box's level.
        grids: (N, 2) points across and down a bin.
    """
    geometry = [part.contiguous() for part in (corners, layouts, grids)]
    return _Pooling.apply(table.contiguous(), bins, *geometry)


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, bins: int, *geometry: Tensor) -> Tensor:
        ctx.save_for_backward(*geometry)
        ctx.table_shape = table.shape
        pooled = table.new_empty(len(geometry[0]), bins, bins, table.shape[1])
        _launch(table, pooled, geometry, backward=False)
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        table = gradient.new_zeros(ctx.table_shape, dtype=torch.float32)
        _launch(table, gradient.contiguous(), ctx.saved_tensors, backward=True)
        return table.to(gradient.dtype), None, None, None, None


def _launch(table: Tensor, pooled: Tensor, geometry: tuple[Tensor, ...], backward: bool) -> None:
    boxes, bins, _, channels = pooled.shape
    block = triton.next_power_of_2(channels)
    with torch.cuda.device_of(table):
        _pool[(boxes * bins * bins,)](
            table, pooled, *geometry, channels, bins, block, backward, num_warps=2
        )


@triton.jit
def _pool(  # type: ignore[no-untyped-def]
    table,
    pooled,
    corners,
    layouts,
    grids,
    CHANNELS: tl.constexpr,
    BINS: tl.constexpr,
    BLOCK: tl.constexpr,
    BACKWARD: tl.constexpr,
):
    """One program a bin. Backward, it adds to the rows of `table` that it would have read."""
    cell = tl.program_id(0).to(tl.int64)
    box, line, column = cell // (BINS * BINS), cell // BINS % BINS, cell % BINS
    layout, corner = layouts + 4 * box, corners + 8 * box
    start, height, width = tl.load(layout), tl.load(layout + 1), tl.load(layout + 2)
    scale = 1.0 / tl.load(layout + 3)
    across, down = tl.load(grids + 2 * box), tl.load(grids + 2 * box + 1)
    x0, y0 = tl.load(corner), tl.load(corner + 1)
    across_x, across_y = tl.load(corner + 2) - x0, tl.load(corner + 3) - y0
    down_x, down_y = tl.load(corner + 6) - x0, tl.load(corner + 7) - y0
    channels = tl.arange(0, BLOCK)
    own = pooled + cell * CHANNELS + channels

    total = tl.zeros([BLOCK], tl.float32)
    if BACKWARD:
        total += tl.load(own, channels < CHANNELS, 0.0)
    for point in range(across * down):
        u = (column + (point % across + 0.5) / across) / BINS
        v = (line + (point // across + 0.5) / down) / BINS
        x = (x0 + u * across_x + v * down_x) * scale - 0.5
        y = (y0 + u * across_y + v * down_y) * scale - 0.5
        if (x >= -1) & (x <= width) & (y >= -1) & (y <= height):
            x = tl.minimum(tl.maximum(x, 0.0), width - 1.0)
            y = tl.minimum(tl.maximum(y, 0.0), height - 1.0)
            left, top = x.to(tl.int32), y.to(tl.int32)
            for neighbour in tl.static_range(4):
                right, below = left + neighbour % 2, top + neighbour // 2
                weight = (1 - tl.abs(x - right)) * (1 - tl.abs(y - below)) / (across * down)
                row = start + tl.minimum(below, height - 1) * width + tl.minimum(right, width - 1)
                values = table + row.to(tl.int64) * CHANNELS + channels
                if BACKWARD:
                    tl.atomic_add(values, weight * total, channels < CHANNELS, sem="relaxed")
                else:
                    total += weight * tl.load(values, channels < CHANNELS, 0.0)
    if not BACKWARD:
        tl.store(own, total, channels < CHANNELS)
