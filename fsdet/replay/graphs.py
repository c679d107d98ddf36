"""CUDA graphs of a function, one for each shape of input that keeps coming back."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from fsdet.collector import collector_paused
from fsdet.replay.fixed import fixed_shapes
from fsdet.runtime import gpu_memory, is_fast_gpu

A = TypeVar("A")
R = TypeVar("R")

_REHEARSED = range(3, 7)  # a shape's calls; the first of these only fills caches
_MOST_GRAPHS = 16
_KNOWN_PACKAGES = {"fsdet", "torch", "torchvision", "detectron2", "timm"}


def is_replayable(model: nn.Module) -> bool:
    """A replay skips Python, so it would freeze whatever a user's own module counts or draws."""
    packages = {type(module).__module__.partition(".")[0] for module in model.modules()}
    return is_fast_gpu(next(model.parameters()).device) and packages <= _KNOWN_PACKAGES


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any
    held: list[object]


class Replay(Generic[A, R]):
    """Calls `function`, or replays it. The tensors of a result last until the next call.

    Its argument is tensors and hashable values, in lists, tuples and dataclasses. Where it waits
    for the GPU even under `fixed_shapes`, or memory is short, it is simply called.
    """

    def __init__(self, function: Callable[[A], R], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream, self._memory = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self._calls: Counter[Hashable] = Counter()
        self.recordings: dict[Hashable, _Recording] = {}

    def __call__(self, argument: A) -> R:
        tensors: list[Tensor] = []
        shape = _describe(argument, tensors)
        with torch.cuda.device(self._device):
            if shape not in self.recordings:
                self._calls[shape] += 1
                if self._calls[shape] not in _REHEARSED or len(self.recordings) >= _MOST_GRAPHS:
                    return self._function(argument)
                result, obstacles = self._rehearse(argument)
                if obstacles:
                    logging.getLogger(__name__).debug("Not recorded: %s", obstacles)
                elif self._calls[shape] > _REHEARSED[0]:  # at once, while the caches are the same
                    self.recordings[shape] = self._record(argument, tensors)
                return result
            recording = self.recordings[shape]
            for own, given in zip(recording.inputs, tensors, strict=True):
                own.copy_(given)
            recording.graph.replay()
        return recording.result

    def _rehearse(self, argument: A) -> tuple[R, list[str]]:
        """A call as it would be recorded: its result, and what stands in the way."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), fixed_shapes(), _waits() as waits:
            result = self._function(argument)
        torch.cuda.synchronize()
        # Recordings share a second set of working memory, beside that of plain calls.
        has_room = gpu_memory(self._device)[0] > 3 * (torch.cuda.max_memory_allocated() - before)
        return result, waits if has_room else ["too little memory"]

    def _record(self, argument: A, tensors: list[Tensor]) -> _Recording:
        graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
        capture = torch.cuda.graph(graph, self._memory, self._stream, "thread_local")
        # Collecting an old graph in the middle would spoil this one.
        with collector_paused(), fixed_shapes() as held, capture:
            result = self._function(_refill(argument, iter(inputs)))
        return _Recording(graph, inputs, result, held)


@contextmanager
def _waits() -> Iterator[list[str]]:
    """Yields a list that ends up with each line of code that waited for the GPU."""
    lines: list[str] = []
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lines
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    lines += [f"{w.filename}:{w.lineno}" for w in caught if "called a synchr" in str(w.message)]


def _describe(value: Any, tensors: list[Tensor]) -> Hashable:
    """All of `value` but its tensors' contents. Those tensors join the list."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.dtype
    if isinstance(value, list | tuple):
        return tuple(_describe(part, tensors) for part in value)
    if is_dataclass(value):
        return _describe([getattr(value, field.name) for field in fields(value)], tensors)
    return value


def _refill(value: Any, tensors: Iterator[Tensor]) -> Any:
    """`value` with other tensors, in `_describe`'s order."""
    if isinstance(value, Tensor):
        return next(tensors)
    if isinstance(value, list | tuple):
        return type(value)(_refill(part, tensors) for part in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {f.name: _refill(getattr(value, f.name), tensors) for f in fields(value)}
        return replace(value, **parts)
    return value
