"""From bands of any number and depth to the RGB bytes that a model sees."""

from collections.abc import Sequence

import numpy as np

from fsdet.errors import UserError

STRETCH = (2.0, 98.0)  # percentiles
_COLOURS = ("red", "green", "blue")


def choose_bands(tags: Sequence[str], asked: Sequence[int], name: str) -> tuple[int, ...]:
    """One band or three, from 1. `tags` has each band's colour, as GDAL names it."""
    if asked:
        if len(asked) not in (1, 3):
            raise UserError(f"--bands takes one band, or three as red, green and blue: {asked}.")
        if absent := [band for band in asked if not 1 <= band <= len(tags)]:
            raise UserError(
                f"{name} has no band {absent[0]}: it has {len(tags)}, counted from 1. "
                "Say which to use with --bands."
            )
        return tuple(asked)
    if set(_COLOURS) <= set(tags):
        return tuple(tags.index(colour) + 1 for colour in _COLOURS)
    visible = tuple(band for band, tag in enumerate(tags, 1) if tag != "alpha")
    if len(visible) not in (1, 3):
        raise UserError(
            f"{name} has {len(tags)} bands and does not say which are red, green and blue. "
            "Name them, as in --bands 3,2,1."
        )
    return visible


def holds_data(values: np.ndarray, nodata: Sequence[float | None] = ()) -> np.ndarray:
    """Which pixels (height, width) of (bands, height, width) values show the ground.

    Zero in every band is the black border that many files have and do not declare.
    """
    valid = values.any(axis=0)
    if values.dtype.kind == "f":
        valid &= np.isfinite(values).all(axis=0)
    if nodata and None not in nodata:
        valid &= np.any([band != value for band, value in zip(values, nodata, strict=True)], axis=0)
    return valid


def stretch_limits(samples: np.ndarray, stretch: Sequence[float]) -> np.ndarray:
    """(2, bands): the values that become 0 and 255, from (bands, N) samples of a scene."""
    if not samples.size:
        return np.repeat([[0.0], [1.0]], len(samples), axis=1)
    samples = samples.astype(float)
    limits = np.percentile(samples, stretch, axis=1)
    # A few ships on a flat sea lie wholly outside the percentiles.
    return np.where(limits[0] < limits[1], limits, [samples.min(axis=1), samples.max(axis=1)])


def stretched(values: np.ndarray, limits: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(bands, height, width) values as bytes, black where they are not `valid`."""
    low, high = limits.astype(np.result_type(values.dtype, np.float32))[:, :, None, None]
    with np.errstate(over="ignore", invalid="ignore"):  # nodata is often -3.4e38, or NaN
        levels = values - low
        levels *= 255 / np.where(high > low, high - low, 1)
        levels += 0.5
        return levels.clip(0, 255, out=levels).astype(np.uint8) * valid


def interleaved(planes: np.ndarray) -> np.ndarray:
    """(1 or 3, height, width) as (height, width, 3)."""
    return np.stack(list(planes) * (3 // len(planes)), axis=-1)
