"""Which anchors and RoIs a step trains on.

A draw depends on its seed alone: not on the batch, the device, padding or earlier steps. So it is
a hash and not a generator, whose state would differ between devices and stand still in a replay.
"""

from torch import Tensor

from fsdet.modeling.matching import BACKGROUND, NEUTRAL
from fsdet.replay.fixed import needed

Seed = int | Tensor

_RANGE = 2**32
_GOLDEN, _MIXER = 0x9E3779B1, 0x45D9F3B  # odd, so that each step of the hash is one to one


def noise(numbers: Tensor, seed: Seed) -> Tensor:
    """Distinct, evenly spread integers below 2 ** 32, for distinct `numbers` below that."""
    x = numbers + seed % 2**31 * _GOLDEN
    for _ in range(2):
        x &= _RANGE - 1
        x = (x ^ (x >> 16)).mul_(_MIXER)
    return x.bitwise_and_(_RANGE - 1)


def sample(matches: Tensor, size: int, positive_share: float, seed: Seed) -> tuple[Tensor, Tensor]:
    """Draw up to `size` candidates, objects first: their indices and matches.

    Under fixed shapes, `NEUTRAL` ones make up the number.
    """
    keys = noise((matches != NEUTRAL).cumsum(0), seed)
    of_objects, priority = keys.where(matches >= 0, -1), keys.where(matches == BACKGROUND, -1)
    top, chosen = of_objects.topk(min(len(keys), int(size * positive_share)), sorted=False)
    priority[chosen] = (top + _RANGE).where(top >= 0, priority[chosen])
    top, drawn = priority.topk(min(len(keys), size))
    real = needed(top >= 0)
    return drawn[real], matches[drawn].where(top >= 0, NEUTRAL)[real]
