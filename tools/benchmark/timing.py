"""Time rivals in turns, so that a slow moment of the machine falls on all of them."""

import time
from collections.abc import Callable
from statistics import median

import torch

ROUNDS = 3
_TURN_SECONDS = 0.5  # quick work is repeated for about this long
_SLOW_SECONDS = 20  # work that takes longer is timed by its first call alone


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(*rivals: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """Each rival's median seconds a call, after one call to warm up."""
    first = [timed(work) for work in rivals]
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for work, warm_up, own in zip(rivals, first, times, strict=True):
            if warm_up < _SLOW_SECONDS:
                own += [timed(work) for _ in range(max(1, int(_TURN_SECONDS / warm_up)))]
    return [median(own) if own else warm_up for own, warm_up in zip(times, first, strict=True)]
