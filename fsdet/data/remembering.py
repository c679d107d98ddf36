"""Read what a file says of itself once in a job, however many steps ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar

Answer = TypeVar("Answer")

_MOST_FILES = 20_000
_readers: list[Callable[[Path], Any]] = []
_cached: dict[Callable[[Path], Any], Callable[[Path], Any]] = {}


def remembered(read: Callable[[Path], Answer]) -> Callable[[Path], Answer]:
    """Decorate a function of a path, whose answers `remembering` is to keep."""
    _readers.append(read)
    return wraps(read)(lambda path: _cached.get(read, read)(path))


@contextmanager
def remembering() -> Iterator[None]:
    """Only for so long: a file's own time does not tell when a sidecar has changed its answer."""
    _cached.update({read: lru_cache(_MOST_FILES)(read) for read in _readers})
    try:
        yield
    finally:
        _cached.clear()
