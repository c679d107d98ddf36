"""PyTorch functions that the exporter lacks or gets wrong, in terms of those that it has."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class PlainOperators(TorchFunctionMode):
    """Within this context, each function below stands in for PyTorch's of the same name."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return _STAND_INS.get(getattr(func, "__name__", ""), func)(*args, **kwargs or {})


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """Right up to a whole turn, which is all that an angle needs."""
    angle = (y / torch.where(x == 0, 1e-30, x)).atan()
    return torch.where(x < 0, angle + torch.where(y > 0, math.pi, -math.pi), angle)


def _cos(x: Tensor) -> Tensor:
    """ONNX Runtime has long had a sine in double precision, but not a cosine."""
    return (x + x.new_tensor(math.pi / 2)).sin() if x.dtype == torch.float64 else x.cos()


def _argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Stable in the graph, where it is a `TopK`."""
    return x.topk(x.size(dim), dim, largest=descending).indices


def _take_along_dim(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    shape = [1 if axis == dim else x.size(axis) for axis in range(x.dim())]
    return x.gather(dim, indices + indices.new_zeros(shape))


def _unflatten(x: Tensor, dim: int, sizes: tuple[int, ...]) -> Tensor:
    """A layer's outputs get fixed sizes, since a -1 among them is ambiguous without rows."""
    if (x.dim(), dim) != (2, 1):
        return x.unflatten(dim, sizes)
    return x.reshape(-1, *map(int, x.unflatten(dim, sizes).shape[1:]))


_STAND_INS: dict[str, Callable[..., Tensor]] = {
    "argsort": _argsort,
    "atan2": _atan2,
    "cos": _cos,
    "deg2rad": lambda x: x * x.new_tensor(math.pi / 180),
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "rad2deg": lambda x: x * x.new_tensor(180 / math.pi),
    "take_along_dim": _take_along_dim,
    "_threshold": lambda x, threshold, value, inplace=False: x.masked_fill(x <= threshold, value),
    "unflatten": _unflatten,
}
