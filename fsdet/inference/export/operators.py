"""PyTorch functions that the exporter lacks or gets wrong, in terms of those that it has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class PlainOperators(TorchFunctionMode):
    """Within this context, each function below stands in for PyTorch's of the same name."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return _STAND_INS.get(getattr(func, "__name__", ""), func)(*args, **kwargs or {})


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    """Right up to a whole turn, which is all that an angle needs, and in single precision."""
    angle = (y / torch.where(x == 0, 1e-30, x)).float().atan().to(x.dtype)
    return torch.where(x < 0, angle + torch.where(y > 0, math.pi, -math.pi), angle)


def _cos(x: Tensor) -> Tensor:
    """ONNX Runtime has long had a sine in double precision, but not a cosine."""
    return (x + x.new_tensor(math.pi / 2)).sin() if x.dtype == torch.float64 else x.cos()


def _argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Stable in the graph, where it is a `TopK`."""
    if dim % x.dim() == 0:
        return x.topk(x.size(0), 0, largest=descending).indices
    # With a spare row: ONNX Runtime divides by the number of rows, and would crash on none.
    padded = torch.cat([x, x.new_zeros(1, *x.shape[1:])])
    return padded.topk(x.size(dim), dim, largest=descending).indices[:-1]


def _take_along_dim(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    shape = [1 if axis == dim else x.size(axis) for axis in range(x.dim())]
    return x.gather(dim, indices + indices.new_zeros(shape))


def _unflatten(x: Tensor, dim: int, sizes: tuple[int, ...]) -> Tensor:
    """A layer's outputs get fixed sizes, since a -1 among them is ambiguous without rows."""
    if (x.dim(), dim) != (2, 1):
        return x.unflatten(dim, sizes)
    return x.reshape(-1, *map(int, x.unflatten(dim, sizes).shape[1:]))


def _new_tensor(like: Tensor, values: Any) -> Tensor:
    """In a trace sizes are tensors, of which PyTorch's would make constants."""
    if isinstance(values, list | tuple) and any(isinstance(one, Tensor) for one in values):
        return torch.stack([torch.as_tensor(one) for one in values]).to(like.dtype)
    return like.new_tensor(values)


def _layer_norm(
    x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """ONNX's has a fixed shape, and always a scale."""
    shape = [int(size) for size in shape]
    weight = torch.ones(shape) if weight is None else weight
    return F.layer_norm(x, shape, weight, torch.zeros(shape) if bias is None else bias, eps)


def _batched(pool: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """ONNX pools only batches."""
    return pool(x[None], *args, **kwargs)[0] if x.dim() == 3 else pool(x, *args, **kwargs)


def _interpolate(x: Tensor, size: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """Opset 17 cannot antialias, as timm does to a transformer's position embedding."""
    if not (kwargs.get("antialias") and kwargs.get("mode") == "bicubic"):
        return F.interpolate(x, size, *args, **kwargs)
    return _cubic_weights(x.size(2), size[0]) @ x @ _cubic_weights(x.size(3), size[1]).T


def _cubic_weights(old: Any, new: Any) -> Tensor:
    """(new, old): Keys's kernel, widened when shrinking."""
    before, after = (torch.arange(count).float() + 0.5 for count in (old, new))
    step = (before[-1:] + 0.5) / (after[-1:] + 0.5)
    far = ((before - after[:, None] * step) / step.clamp(min=1)).abs().clamp(max=2)
    weights = torch.where(
        far < 1, 1 + far * far * (1.5 * far - 2.5), (1 - far) * (far - 2) ** 2 / 2
    )
    return weights / weights.sum(dim=1, keepdim=True)


def _triu_indices(rows: int, columns: int, offset: int = 0, device: Any = None) -> Tensor:
    return torch.tensor(torch.triu_indices(rows, columns, offset).tolist())


_STAND_INS: dict[str, Callable[..., Tensor]] = {
    "argsort": _argsort,
    "atan2": _atan2,
    "avg_pool2d": partial(_batched, F.avg_pool2d),
    "cos": _cos,
    "deg2rad": lambda x: x * x.new_tensor(math.pi / 180),
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "interpolate": _interpolate,
    "layer_norm": _layer_norm,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "max_pool2d": partial(_batched, F.max_pool2d),
    "new_tensor": _new_tensor,
    "rad2deg": lambda x: x * x.new_tensor(180 / math.pi),
    "take_along_dim": _take_along_dim,
    "_threshold": lambda x, threshold, value, inplace=False: x.masked_fill(x <= threshold, value),
    "triu_indices": _triu_indices,
    "unflatten": _unflatten,
}
