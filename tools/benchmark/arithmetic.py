"""How long the dense arithmetic of some work must take on this machine."""

from collections.abc import Callable
from functools import cache
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from fsdet.modeling.products import linear
from fsdet.runtime import choose_device
from tools.benchmark.timing import timed

_SIDE = 3072


@cache
@torch.no_grad()
def peak_rate() -> float:
    """FLOPs a second in a large fp32 matrix product, at best."""
    matrix = torch.randn(_SIDE, _SIDE, device=choose_device())
    return 2 * _SIDE**3 / min(timed(lambda: linear(matrix, matrix, matrix[0])) for _ in range(8))


def at_peak(work: Callable[[], object]) -> str:
    """A row's note on `work`'s convolutions, as direct sums, and its matrix products."""
    counter = FlopCounterMode(display=False)
    # The counter does not know oneDNN's own operators.
    with patch("torch.backends.mkldnn.is_available", return_value=False), counter:
        work()
    flops = counter.get_total_flops()
    return f"{flops / 1e9:.0f} GFLOPs, or {flops / peak_rate():.3g} s at peak"
