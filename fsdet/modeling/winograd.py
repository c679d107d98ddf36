"""A 3 x 3 convolution in a quarter of the multiplications: Lavin and Gray's F(4 x 4, 3 x 3).

cuDNN does this by itself; oneDNN, on x86, does not. Results differ from the direct sum by about
1e-5 of their size.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TILES_AT_ONCE = 300  # so that a band's transformed tiles stay in the processor's cache


def _along_both_axes(rows: list[list[float]]) -> Tensor:
    return torch.kron(torch.tensor(rows), torch.tensor(rows)).float()


# Polynomials are evaluated at 0, 1, -1, 2, -2 and infinity.
_INPUT = _along_both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = (
    _along_both_axes([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
    / 24**2
)
_OUTPUT = _along_both_axes(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_POINTWISE = ((0, 0), (1, 1), (1, 1), 36)  # padding, stride, dilation and groups


def pays(conv: nn.Conv2d, x: Tensor) -> bool:
    """On narrow or small maps, the transforms cost more than they save.

    On wider ones, oneDNN repacks the kernel at every call for some sizes, at 30 times the cost.
    """
    return (
        (conv.kernel_size, conv.padding, conv.stride, conv.dilation)
        == ((3, 3), (1, 1), (1, 1), (1, 1))
        and conv.groups == 1
        and all(128 <= channels <= 256 for channels in (conv.in_channels, conv.out_channels))
        and x.shape[2] * x.shape[3] >= 40**2
        and x.dtype == torch.float32
    )


def transform_kernel(weight: Tensor) -> Tensor:
    """(out, in, 3, 3) weights as 36 matrices, packed as one grouped 1 x 1 convolution."""
    channels = weight.shape[1]
    matrices = (_KERNEL @ weight.reshape(-1, 9).T).view(-1, channels, 1, 1)
    typical = (1, 36 * channels, 1, _TILES_AT_ONCE)
    return torch.ops.mkldnn._reorder_convolution_weight(matrices, *_POINTWISE, typical)


def convolve(x: Tensor, kernel: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """(N, in, height, width) to channels-last (N, out, height, width), without gradient."""
    images, channels, height, width = x.shape
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    padded = F.pad(
        x.permute(0, 2, 3, 1), (0, 0, 1, 4 * across - width + 1, 1, 4 * down - height + 1)
    )
    tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).movedim(3, -1)  # (N, down, across, 6, 6, in)
    out = x.new_empty(images, down, 4, across, 4, len(kernel) // 36)
    bands = math.ceil(down * across / _TILES_AT_ONCE)
    for image_tiles, image_out in zip(tiles, out, strict=True):
        for band, target in zip(image_tiles.chunk(bands), image_out.chunk(bands), strict=True):
            points = (_INPUT @ band.reshape(-1, 36, channels)).view(1, 1, -1, 36 * channels)
            products = torch.ops.mkldnn._convolution_pointwise(
                points.permute(0, 3, 1, 2), kernel, None, *_POINTWISE, "none", [], ""
            )
            y = _OUTPUT @ products.permute(0, 2, 3, 1).view(-1, 36, out.shape[-1])
            y = y if bias is None else y.add_(bias)
            target.copy_(
                (y.relu_() if relu else y).view(len(band), across, 4, 4, -1).transpose(1, 2)
            )
    return out.view(images, 4 * down, 4 * across, -1)[:, :height, :width].permute(0, 3, 1, 2)
