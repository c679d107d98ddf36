"""PyTorch's import makes half a million lasting objects. Keep the garbage collector off them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_FROZEN_AT_START = 1000  # at most: Python 3.12 counts a few hundred objects of its own


@contextmanager
def quick_imports() -> Iterator[None]:
    """While modules are being imported, objects go to the oldest generation unsearched.

    Once imports stop, the collector works as ever. Nothing is kept from a full collection.
    """
    if gc.get_freeze_count() > _FROZEN_AT_START:  # by the program, which this would undo
        yield
        return
    known = len(sys.modules)

    def promote(phase: str, info: dict[str, int]) -> None:
        nonlocal known
        if phase == "start" and len(sys.modules) != known:
            known = len(sys.modules)
            gc.freeze()
            gc.unfreeze()

    gc.callbacks.append(promote)
    try:
        yield
    finally:
        gc.callbacks.remove(promote)
