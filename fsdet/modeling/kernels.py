"""Convolutions by their fastest route, equal to within rounding.

oneDNN's operators that `torch.compile` emits, and cuDNN's fused ones, apply the bias, shortcut and
ReLU while the output is in cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.backends import cudnn
from torch.optim.optimizer import register_optimizer_step_post_hook

from fsdet.modeling import winograd
from fsdet.modeling.products import uses_onednn
from fsdet.replay.fixed import hold, shapes_are_fixed
from fsdet.runtime import is_fast_gpu

_optimiser_steps = 0


@register_optimizer_step_post_hook
def _count_step(*_: object) -> None:
    """Fused optimisers change weights without raising their version, so count the steps too."""
    global _optimiser_steps
    _optimiser_steps += 1


def _cudnn_fuses(conv: nn.Conv2d, x: Tensor) -> bool:
    """Its fused kernels are made for tensor cores, which take channels in eights."""
    is_plain = conv.groups == 1 and conv.in_channels % 8 == conv.out_channels % 8 == 0
    return is_fast_gpu(x.device) and is_plain and torch.version.hip is None and cudnn.enabled


def _versions(*tensors: Tensor | None) -> list[tuple[int, int]]:
    return [(tensor.data_ptr(), tensor._version) for tensor in tensors if tensor is not None]


class FusedConv(nn.Module):
    """relu(norm(conv(x)) + shortcut) as one convolution, for a frozen batch norm or none.

    It borrows `conv` and `norm`, so gradients reach the convolution's own weights.
    With `spends_shortcut`, nothing else reads the shortcut, so the result may overwrite it.
    """

    def __init__(
        self, conv: nn.Conv2d, norm: Any = None, relu: bool = False, spends_shortcut: bool = False
    ) -> None:
        super().__init__()
        self.conv, self.norm, self.relu, self.spends_shortcut = conv, norm, relu, spends_shortcut
        self._sources: object = None  # what `_kept` was made from
        self._kept: dict[str, tuple[Tensor, Tensor | None]] = {}
        self._norm_sources: object = None

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        conv, device = self.conv, x.device.type
        if torch.is_autocast_enabled(device):
            x = x.to(torch.get_autocast_dtype(device))
        flowing = (x, conv.weight, shortcut)
        is_learning = torch.is_grad_enabled() and any(
            t is not None and t.requires_grad for t in flowing
        )
        # A replay cannot notice that the weights have changed.
        if is_learning or (shapes_are_fixed() and conv.training and conv.weight.requires_grad):
            weight, bias = self._fold(x.dtype)
        elif not uses_onednn(x):
            weight, bias = self._constants(x, "plain")
        elif winograd.pays(conv, x):
            y = winograd.convolve(
                x, *self._constants(x, "winograd"), self.relu and shortcut is None
            )
            return y if shortcut is None else self._finish(y, shortcut)
        else:
            return self._onednn(x, *self._constants(x, "onednn"), shortcut)
        if self.relu and _cudnn_fuses(conv, x):
            return _CudnnFused.apply(x, weight, bias, shortcut, conv)
        y = F.conv2d(x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups)
        return self._finish(y, shortcut)

    def _finish(self, y: Tensor, shortcut: Tensor | None) -> Tensor:
        if shortcut is not None:
            y = y.add_(shortcut)
        return y.relu_() if self.relu else y

    def _fold(self, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        weight: Tensor = self.conv.weight
        bias = self.conv.bias
        if self.norm is not None:
            scale, shift = self._scale_and_shift()
            weight = weight * scale.view(-1, 1, 1, 1)
            bias = shift if bias is None else shift + bias * scale
        return weight.to(dtype), None if bias is None else bias.to(dtype)

    def _scale_and_shift(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        if (sources := _versions(*norm._buffers.values())) != self._norm_sources:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            self._norm_sources, self._affine = (
                sources,
                (scale, norm.bias - norm.running_mean * scale),
            )
        return hold(self._affine)

    @torch.no_grad()
    def _constants(self, x: Tensor, layout: str) -> tuple[Tensor, Tensor | None]:
        """The folded weights in a kernel's own layout, remade when their sources change."""
        conv = self.conv
        tensors = [conv.weight, conv.bias, *(self.norm._buffers.values() if self.norm else ())]
        sources = x.dtype, _versions(*tensors), conv.weight.requires_grad and _optimiser_steps
        if sources != self._sources:
            self._sources, self._kept = sources, {}
        if layout not in self._kept:
            weight, bias = self._fold(x.dtype)
            if layout == "winograd":
                weight = winograd.transform_kernel(weight)
            elif layout == "onednn":
                weight = torch.ops.mkldnn._reorder_convolution_weight(
                    weight.detach(), conv.padding, conv.stride, conv.dilation, conv.groups, x.shape
                )
            self._kept[layout] = weight, bias
        return hold(self._kept[layout])

    def _onednn(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, shortcut: Tensor | None
    ) -> Tensor:
        conv, convolve = self.conv, torch.ops.mkldnn._convolution_pointwise
        x = x.contiguous(memory_format=torch.channels_last)
        layer = (weight, bias, conv.padding, conv.stride, conv.dilation, conv.groups)
        if shortcut is None:
            return convolve.default(x, *layer, "relu" if self.relu else "none", [], "")
        activation = "relu" if self.relu else None
        shortcut, ending = shortcut.to(x.dtype), ("add", None, activation, (), None)
        if self.spends_shortcut:
            return torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, x, *layer, *ending)
        return convolve.binary(x, shortcut, *layer, *ending)


class _CudnnFused(torch.autograd.Function):
    """relu(conv(x) + shortcut) in one kernel, for which PyTorch has no gradient."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shortcut: Tensor | None, conv: Any
    ) -> Tensor:
        ctx.layer = layer = conv.stride, conv.padding, conv.dilation
        x = x.contiguous(memory_format=torch.channels_last)
        if shortcut is None:
            y = torch.cudnn_convolution_relu(x, weight, bias, *layer, 1)
        else:
            y = torch.cudnn_convolution_add_relu(
                x, weight, shortcut.to(x.dtype), 1, bias, *layer, 1
            )
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, y), wanted = ctx.saved_tensors, ctx.needs_input_grad
        gradient = torch.ops.aten.threshold_backward(gradient, y, 0)
        gradients = torch.ops.aten.convolution_backward(
            gradient, x, weight, [len(weight)], *ctx.layer, False, (0, 0), 1, wanted[:3]
        )
        return *gradients, gradient if wanted[3] else None, None
