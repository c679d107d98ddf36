"""Several processes on one training run. With one process, all of this does nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def share(items: Sequence[T]) -> Sequence[T]:
    """This worker's stretch of `items`."""
    return items[len(items) * rank() // count() : len(items) * (rank() + 1) // count()]


def total(tensor: Tensor) -> Tensor:
    """The sum over workers, without gradient. Every worker must ask, also with nothing to add."""
    if count() > 1:
        dist.all_reduce(tensor := tensor.detach().clone())
    return tensor


def mean_length(rows: Tensor) -> Tensor | int:
    """What to divide a sum over `rows` by, so that the workers' mean is the mean of all rows."""
    if count() == 1:
        return max(1, len(rows))
    return total(torch.full((), len(rows), device=rows.device)).clamp(min=1) / count()


def average_gradients(parameters: Sequence[Tensor]) -> None:
    if count() == 1:
        return
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(flat)
    pieces = flat.div_(count()).split([gradient.numel() for gradient in gradients])
    for parameter, gradient, piece in zip(parameters, gradients, pieces, strict=True):
        parameter.grad = gradient.copy_(piece.view(gradient.shape))


def gather(value: T) -> list[T]:
    """Each worker's `value`, in order."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first(value: T) -> T:
    """The first worker's `value`. The others wait for it."""
    holder = [value]
    if count() > 1:
        dist.broadcast_object_list(holder)
    return holder[0]


@contextmanager
def joined(meeting: str = "env://") -> Iterator[None]:
    """Join the workers that torchrun's `RANK`, `LOCAL_RANK` and `WORLD_SIZE` describe."""
    # Imported later, its default arguments would keep the group, whose threads can abort the exit.
    import_module("torch.distributed.nn")
    local = int(os.environ["LOCAL_RANK"])
    if local < torch.cuda.device_count():
        torch.cuda.set_device(local)
    results = os.dup(1)
    os.dup2(2, 1)  # Gloo greets its peers on stdout
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo",
        meeting,
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )
    os.dup2(results, 1)
    os.close(results)
    try:
        yield
    finally:
        dist.destroy_process_group()
