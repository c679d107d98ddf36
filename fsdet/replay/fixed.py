"""What code must do to be replayed: fix its shapes, and never wait for the GPU or copy to it.

A box of zeros is padding. It overlaps nothing, is never sampled and is no detection.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")

_STREAMS = 8
_held: ContextVar[list[object] | None] = ContextVar("held", default=None)


@contextmanager
def fixed_shapes() -> Iterator[list[object]]:
    """Within it, no shape depends on a tensor's values. It yields all that `hold` is given."""
    held: list[object] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def shapes_are_fixed() -> bool:
    return _held.get() is not None


def needed(mask: Tensor) -> Tensor | slice:
    """An index for the rows that `mask` marks; under fixed shapes, for the rest as well."""
    return slice(None) if shapes_are_fixed() else mask.nonzero()[:, 0]


def hold(value: T) -> T:
    """A cache's entry, which must outlive the cache if a recording reads it."""
    if (held := _held.get()) is not None:
        held.append(value)
    return value


@cache
def constant(values: tuple, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """A few numbers, copied to `device` once. Never change the result."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)


def side_by_side(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    """`work` on each item. A recording gets a branch for each, as one image cannot fill a GPU."""
    if device.type != "cuda" or not shapes_are_fixed() or len(items) == 1:
        return [work(item) for item in items]
    trunk, branches = torch.cuda.current_stream(device), _streams(device)[: len(items)]
    for branch in branches:
        branch.wait_stream(trunk)
    results = []
    for number, item in enumerate(items):
        with torch.cuda.stream(branches[number % len(branches)]):
            results.append(work(item))
    for branch in branches:
        trunk.wait_stream(branch)
    return results


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(_STREAMS)]
