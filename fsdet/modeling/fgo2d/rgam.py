"""RGAM, the relevance-based global attention mechanism (FGO²D, Section 3.1)."""

import math
from dataclasses import replace
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsdet.geometry.kinds import Size
from fsdet.geometry.pyramid import Pyramid
from fsdet.replay.fixed import hold


def relevance_pool(cells: Tensor, energy: float) -> Tensor:
    """Eq. 1-4: (maps, positions, channels) to (maps, channels).

    Gradient flows through the channel means alone: an SVD's is infinite at equal singular values.
    """
    basis = principal_directions(cells.detach(), energy)
    means = basis * (cells.mean(dim=1, keepdim=True) @ basis)  # z: (maps, channels, components)
    low, high = means.amin(dim=1, keepdim=True), means.amax(dim=1, keepdim=True)
    relevance = 1 - (means - low) / (high - low).clamp(min=1e-6)  # Eq. 3
    return (relevance * means).sum(dim=2)  # Eq. 4


def principal_directions(cells: Tensor, energy: float) -> Tensor:
    """Eq. 1-2: (maps, channels, components) singular vectors, zero past `energy` of their sum."""
    by_position = cells.shape[1] < cells.shape[2]
    gram = cells @ cells.mT if by_position else cells.mT @ cells
    if not gram.isfinite().all():
        raise FloatingPointError("the features are not finite")
    squares, vectors = torch.linalg.eigh(gram)  # rising
    values = (squares * (squares > 1e-6 * squares[:, -1:])).clamp(min=0).sqrt()
    total = values.sum(dim=1, keepdim=True)
    kept = (total - values.cumsum(dim=1) < energy * total) & (values > 0)
    if by_position:
        vectors = cells.mT @ vectors / values.clamp(min=1e-12)[:, None]
    return vectors * kept[:, None]


class HybridAttention(nn.Module):
    """A channel gate on each pyramid level, from the whole image and from each cell of a grid.

    Args:
        energy: the share of singular values that relevance pooling keeps; None averages instead.
    """

    def __init__(self, levels: int, grid: int, kernel: int, energy: float | None) -> None:
        super().__init__()
        self.grid, self.energy = grid, energy
        # Zero kernels make the gate 1, so the module can join a trained model.
        self.global_kernel = nn.Parameter(torch.zeros(levels, 1, kernel))
        self.local_kernel = nn.Parameter(torch.zeros(levels, 1, kernel))

    def forward(self, pyramid: Pyramid, size: Size) -> Pyramid:
        """`size` is the image's own, so that padding takes no part."""
        table, levels = pyramid.table, len(pyramid.shapes)
        *averaging, cell_of_row = hold(
            _cells(pyramid.shapes, pyramid.strides, size, self.grid, table.device)
        )
        with torch.autocast(table.device.type, enabled=False):
            gates = self.gates(pyramid.gather(*averaging).float().view(levels, self.grid**2, -1))
        spread = F.embedding(cell_of_row, gates.flatten(0, 1)).to(table.dtype)
        return replace(pyramid, table=table * spread)

    def gates(self, cells: Tensor) -> Tensor:
        """From (levels, cells, channels) mean features, a factor for each."""
        pooled = cells.mean(dim=1) if self.energy is None else relevance_pool(cells, self.energy)
        whole = _along_channels(pooled[:, None], self.global_kernel)
        return 2 * torch.sigmoid(whole + _along_channels(cells, self.local_kernel))


def _along_channels(values: Tensor, kernels: Tensor) -> Tensor:
    """Convolve (levels, N, channels) with each level's own (1, taps) kernel."""
    mixed = F.conv1d(values.transpose(0, 1), kernels, padding="same", groups=len(kernels))
    return mixed.transpose(0, 1)


@lru_cache(maxsize=32)
def _cells(
    shapes: tuple[Size, ...], strides: tuple[int, ...], size: Size, grid: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`Pyramid.gather`'s arguments for every cell's mean, and the cell that gates each row."""
    rows, cell_of_row, start = [], [], 0
    for level, ((height, width), stride) in enumerate(zip(shapes, strides, strict=True)):
        positions = torch.arange(start, start + height * width).view(height, width)
        lines, line_cells = _split(math.ceil(size[0] / stride), height, grid)
        columns, column_cells = _split(math.ceil(size[1] / stride), width, grid)
        rows += [positions[line, column].flatten() for line in lines for column in columns]
        cell_of_row.append(((level * grid + line_cells[:, None]) * grid + column_cells).flatten())
        start += height * width
    counts = torch.tensor([len(cell) for cell in rows])
    weights = (1 / counts).repeat_interleave(counts)
    all_rows, all_cells = torch.cat(rows), torch.cat(cell_of_row)
    return all_rows.to(device), weights.to(device), counts.to(device), all_cells.to(device)


def _split(used: int, padded: int, grid: int) -> tuple[list[slice], Tensor]:
    """Along one axis: each cell's positions, as adaptive pooling has them; each position's cell."""
    spans = [slice(i * used // grid, math.ceil((i + 1) * used / grid)) for i in range(grid)]
    return spans, ((torch.arange(padded) + 0.5) * grid / used).long().clamp(max=grid - 1)
