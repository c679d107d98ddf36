"""Which of a raster's bands a model sees, and which of its pixels show the ground."""

from collections.abc import Sequence

import numpy as np

from fsdet.errors import UserError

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


def is_transparency(alpha: np.ndarray, colours: np.ndarray) -> bool:
    """Whether (N,) samples of a band that is tagged as alpha are that, by (bands, N) colours.

    GDAL tags any fourth band of bytes as alpha, and it is often near infrared.
    """
    if (shown := alpha[alpha > 0]).size:
        return bool((shown == shown.max()).mean() > 0.5)  # most of what is shown is opaque
    return bool((colours == colours[:, :1]).all())  # else it is water, which reflects no infrared


def interleaved(planes: np.ndarray) -> np.ndarray:
    """(1 or 3, height, width) as (height, width, 3)."""
    return np.stack(list(planes) * (3 // len(planes)), axis=-1)
