"""An image's feature pyramid as one table, from which pooling and the RPN gather rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fsdet.replay.fixed import constant


@dataclass(frozen=True)
class Pyramid:
    table: Tensor  # (positions, channels): level after level, each row by row
    shapes: tuple[tuple[int, int], ...]  # height and width of each level
    strides: tuple[int, ...]  # pixels a position

    @cached_property
    def starts(self) -> list[int]:
        """Each level's first row, and then the number of rows."""
        return [0, *accumulate(height * width for height, width in self.shapes)]

    @property
    def layout(self) -> Tensor:
        """(4, levels): first row, height, width and stride, to be indexed by level."""
        rows = tuple(self.starts[:-1]), *zip(*self.shapes, strict=True), self.strides
        return constant(rows, self.table.device, torch.int32)

    def level(self, index: int) -> Tensor:
        """One level as a (1, channels, height, width) channels-last view."""
        rows = self.table[self.starts[index] : self.starts[index + 1]]
        return rows.view(1, *self.shapes[index], -1).permute(0, 3, 1, 2)

    def gather(self, rows: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        """(len(counts), channels): weighted sums of consecutive runs of the flat `rows`."""
        return _WeightedRows.apply(self.table, rows, weights.to(self.table.dtype), counts)

    def patches(self, positions: Tensor) -> Tensor:
        """(N, 9 * channels): the 3 x 3 around each of the table's rows, zero past an edge."""
        positions = positions.int()
        levels = torch.bucketize(positions, self.layout[0], right=True) - 1
        start, height, width, _ = self.layout[:, levels, None, None]
        offset = positions[:, None, None] - start
        steps = torch.arange(-1, 2, dtype=torch.int32, device=positions.device)
        y, x = offset // width + steps[:, None], offset % width + steps
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).flatten()
        rows = (start + y * width + x).flatten() * inside
        return self.gather(rows, inside, torch.ones_like(rows)).view(-1, 9 * self.table.shape[1])


def _sum_runs(table: Tensor, rows: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
    offsets = (counts.cumsum(0) - counts).to(rows.dtype)
    return F.embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights)


class _WeightedRows(torch.autograd.Function):
    """A sparse matrix times the table.

    The gradient is the transposed matrix times the incoming gradient, so it is the same gather.
    That is several times faster than `embedding_bag`'s own backward, and needs no atomic adds.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights, counts)
        ctx.table_rows = len(table)
        return _sum_runs(table.detach(), rows, weights, counts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        rows, weights, counts = ctx.saved_tensors
        order = rows.argsort(stable=True)
        runs = torch.repeat_interleave(counts, output_size=len(rows)).index_select(0, order)
        uses = rows.new_zeros(ctx.table_rows).index_add_(0, rows, torch.ones_like(rows))
        summed = _sum_runs(gradient.contiguous(), runs, weights.index_select(0, order), uses)
        return summed, None, None, None
