"""Find the constants that a raster is padded or masked with, and does not declare as nodata."""

import numpy as np

_LEAST_SHARE = 0.002  # of a band's samples; fewer hardly move a percentile
_NEIGHBOURS, _SPIKE = 8, 20  # a fill is this many times as common as the values on either side
_SENTINEL = 9999  # fills are seldom smaller, unless they are zero
_RIM_SHARE = 0.1
_MOST_SAMPLES = 250_000


def find_fills(samples: np.ndarray) -> list[float]:
    """The fill values among (bands, N) samples. Clouds that saturate a sensor count too."""
    step = samples.shape[1] // _MOST_SAMPLES + 1
    return sorted({fill for band in samples[:, ::step] for fill in _fills_of_band(band)})


def is_bright_border(fill: float, rim: np.ndarray, ground: np.ndarray) -> bool:
    """Whether a fill lies along the scene's edge, and far above all values of the `ground`.

    A saturated roof, which must stay white, does neither.
    """
    return bool((rim == fill).mean() >= _RIM_SHARE) and _is_far(fill, ground, above=True)


def _fills_of_band(band: np.ndarray) -> list[float]:
    values, counts = np.unique(band, return_counts=True)
    has_texture = len(values) > 2 * _NEIGHBOURS  # else it is a drawing, where all is flat
    fills = []
    for place in np.flatnonzero(counts >= _LEAST_SHARE * len(band)).tolist():
        value = float(values[place])
        if has_texture:
            is_fill = _is_spike(values, counts, place)
        else:
            others = np.delete(values, place)
            is_fill = (
                abs(value) >= _SENTINEL and len(others) > 1 and _is_far(value, others, value > 0)
            )
        if is_fill:
            fills.append(value)
    return fills


def _is_spike(values: np.ndarray, counts: np.ndarray, place: int) -> bool:
    """Whether a histogram's peak rises sheer. That of calm water is narrow, but has shoulders."""
    around = slice(max(0, place - _NEIGHBOURS), place + _NEIGHBOURS + 1)
    near = values[around].astype(float)
    distances = np.abs(near - float(values[place]))
    shoulders = counts[around][(distances > 0) & (distances < 1.5 * np.median(np.diff(near)))]
    return bool(counts[place] >= _SPIKE * max(np.median(counts[around]), shoulders.max(initial=0)))


def _is_far(value: float, others: np.ndarray, above: bool) -> bool:
    """Whether `value` is further above, or below, all `others` than they are from each other."""
    low, high = float(others.min()), float(others.max())
    return (value - high if above else low - value) > high - low
