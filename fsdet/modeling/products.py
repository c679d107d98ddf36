"""Matrix products through oneDNN, which uses AVX-512 on AMD's processors, where MKL does not."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.backends import mkldnn


def uses_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.numel() > 0 and mkldnn.is_available() and bool(mkldnn.enabled)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear` for (N, features) inputs."""
    # Under autocast, PyTorch already takes oneDNN.
    if uses_onednn(x) and not torch.is_autocast_enabled("cpu"):
        return _OneDnnLinear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, without gradient."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if wants_x else None,
            _product(gradient.T, x.T) if wants_weight else None,
            gradient.sum(dim=0) if wants_bias else None,
        )
