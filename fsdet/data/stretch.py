"""From values of more than 8 bits to bytes, by one linear stretch for a whole scene."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsdet.data.fills import is_bright_border
from fsdet.errors import UserError

_FAR_ABOVE = 20  # ranges; clouds are a few above a range that was chosen for the ground


class Stretch(NamedTuple):
    """What becomes 0 and 255. A config or a model keeps it as two or three plain numbers."""

    low: float
    high: float
    is_range: float = False  # if true, these are a raster's own values, and else percentiles


STRETCH = (2.0, 98.0)


def asked_stretch(asked: Sequence[float]) -> Stretch | None:
    """A user's `stretch`, in which a plain pair is a range of values. None if it is empty."""
    if not len(asked):
        return None
    if not isinstance(asked, Stretch):
        if len(asked) != 2:
            raise UserError(f"--stretch takes two values, as in 0,4000, not {len(asked)}.")
        asked = Stretch(float(asked[0]), float(asked[1]), is_range=True)
    low, high, is_range = asked
    if not -math.inf < low < high < math.inf:
        raise UserError(f"--stretch is {low:g},{high:g}. Give a lower value, and then a higher.")
    if not is_range and (low < 0 or high > 100):
        raise UserError(f"--stretch is {low:g}%,{high:g}%, but percentiles are from 0 to 100.")
    return asked


class Levels(NamedTuple):
    """A stretch as it applies to one scene."""

    limits: np.ndarray  # (2, bands): the values that become 0 and 255
    borders: tuple[float, ...] = ()  # fill values that would come out white, and are to be black

    def apply(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """(bands, height, width) values as bytes, black where they are not `valid`."""
        if self.borders:
            valid = valid & ~np.isin(values, self.borders).all(axis=0)
        low, high = self.limits.astype(np.result_type(values.dtype, np.float32))[:, :, None, None]
        with np.errstate(over="ignore", invalid="ignore"):  # nodata is often -3.4e38, or NaN
            levels = values - low
            levels *= 255 / np.where(high > low, high - low, 1)
            levels += 0.5
            return levels.clip(0, 255, out=levels).astype(np.uint8) * valid


def fit_levels(
    samples: np.ndarray, rim: np.ndarray, fills: Sequence[float], stretch: Stretch, name: str
) -> Levels:
    """A scene's levels, from (bands, N) samples of it and the values along its edge."""
    # Band by band, since the bands of a scene do not all end at the same pixel.
    bands = [band[~np.isin(band, fills)].astype(float) for band in samples]
    if not (ground := np.concatenate(bands)).size:
        return Levels(np.repeat([[0.0], [1.0]], len(bands), axis=1))
    if stretch.is_range:
        _check_range(ground, stretch, name)
    limits = np.transpose([_limits(band if band.size else ground, stretch) for band in bands])
    return Levels(limits, tuple(fill for fill in fills if is_bright_border(fill, rim, ground)))


def _limits(band: np.ndarray, stretch: Stretch) -> tuple[float, float]:
    if stretch.is_range:
        return stretch.low, stretch.high
    low, high = np.percentile(band, stretch[:2])
    # A few ships on a flat sea lie wholly outside the percentiles.
    return (low, high) if low < high else (band.min(), band.max())


def _check_range(ground: np.ndarray, stretch: Stretch, name: str) -> None:
    """Refuse a range in other units than the scene's, such as counts for reflectance."""
    (low, high, _), least, most = stretch, ground.min(), ground.max()
    step = (high - low) / 255
    is_black = most < low + step and most - least < step
    is_white = least > high and np.median(ground) > high + _FAR_ABOVE * (high - low)
    if least < most and (is_black or is_white):
        raise UserError(
            f"{name} has values from {least:g} to {most:g}, so a stretch from {low:g} to {high:g} "
            "leaves it blank. Give its own range with --stretch LOW,HIGH, or --stretch 2%,98%."
        )
