"""Tensors under a memory budget, then a disk budget."""

import shutil
import tempfile
from collections.abc import Hashable
from pathlib import Path
from typing import IO, NamedTuple

import torch
from torch import Tensor

from fsdet.runtime import gpu_memory

_SPARE_DISK = 2 * 10**9  # bytes left free for checkpoints


class _OnDisk(NamedTuple):
    offset: int
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device


class TensorStore:
    """First come, first kept: a run visits its images in a cycle, so evicting cannot help it.

    Only what earlier runs left in memory makes way. The file has no name: however the
    process ends, the system takes it back.
    """

    def __init__(
        self, memory_bytes: float, disk_bytes: float, folder: Path, gpu_share: float = 0
    ) -> None:
        """Past `memory_bytes`, a GPU keeps more while less than `gpu_share` of it is in use."""
        self._gpu_share = gpu_share
        self._memory_budget, self._disk_budget, self._folder = memory_bytes, disk_bytes, folder
        self.memory_used = self.disk_used = 0
        self._entries: dict[Hashable, Tensor | _OnDisk] = {}
        self._file: IO[bytes] | None = None
        self._left_over: dict[Hashable, int] = {}  # sizes of what this run has yet to ask for

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def start_run(self) -> None:
        in_memory = {k: v for k, v in self._entries.items() if isinstance(v, Tensor)}
        self._left_over |= {key: tensor.nbytes for key, tensor in in_memory.items()}
        self._entries, self.disk_used = {**in_memory}, 0

    def put(self, key: Hashable, tensor: Tensor) -> bool:
        """Keep `tensor` if there is room, and say whether there was."""
        size = tensor.nbytes
        while self._left_over and not self._has_memory_for(tensor):
            oldest = next(iter(self._left_over))
            self.memory_used -= self._left_over.pop(oldest)
            del self._entries[oldest]
        if self._has_memory_for(tensor):
            self._entries[key] = tensor
            self.memory_used += size
        elif self.disk_used + size <= self._disk_budget and self._write(tensor):
            self._entries[key] = _OnDisk(self.disk_used, tensor.shape, tensor.dtype, tensor.device)
            self.disk_used += size
        return key in self._entries

    def get(self, key: Hashable) -> Tensor:
        entry = self._entries[key]
        self._left_over.pop(key, None)
        if isinstance(entry, Tensor):
            return entry
        assert self._file is not None
        tensor = torch.empty(entry.shape, dtype=entry.dtype)
        self._file.seek(entry.offset)
        self._file.readinto(_bytes_of(tensor))  # type: ignore[attr-defined]
        return tensor.to(entry.device)

    def close(self) -> None:
        self._entries.clear()
        if self._file is not None:
            self._file.close()

    def _has_memory_for(self, tensor: Tensor) -> bool:
        if self.memory_used + tensor.nbytes <= self._memory_budget:
            return True
        if not tensor.is_cuda:
            return False
        free, total = gpu_memory(tensor.device)
        return total - free < self._gpu_share * total

    def _write(self, tensor: Tensor) -> bool:
        try:
            if shutil.disk_usage(self._folder).free < tensor.nbytes + _SPARE_DISK:
                return False
            self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
            self._file.seek(self.disk_used)
            return self._file.write(_bytes_of(tensor.cpu().contiguous())) == tensor.nbytes
        except OSError:  # a quota, a full disk, or a machine without the folder: recompute instead
            return False


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data
