"""Areas of many quadrilaterals and of what pairs of them share, in NumPy."""

import numpy as np

_PAIRS_AT_ONCE = 2048  # so that the 16 pairs of edges of each stay in the processor's cache
_NEXT = [1, 2, 3, 0]


def untangled(polygons: np.ndarray) -> np.ndarray:
    """`polygons` (N, 4, 2), with the corners put in order wherever two sides cross."""
    x, y = _columns(polygons)
    run, rise = x[_NEXT] - x, y[_NEXT] - y
    turns = run * rise[_NEXT] - rise * run[_NEXT]
    crossed = np.flatnonzero(((turns > 0).sum(axis=0) == 2) & ((turns < 0).sum(axis=0) == 2))
    if not len(crossed):
        return polygons
    spokes = polygons[crossed] - polygons[crossed].mean(axis=1, keepdims=True)
    order = np.arctan2(spokes[..., 1], spokes[..., 0]).argsort(axis=1)
    polygons = polygons.copy()
    polygons[crossed] = polygons[crossed[:, None], order]
    return polygons


def areas(polygons: np.ndarray) -> np.ndarray:
    """(N,) of untangled polygons (N, 4, 2): half the cross product of the diagonals."""
    one, other = polygons[:, 2] - polygons[:, 0], polygons[:, 3] - polygons[:, 1]
    return np.abs(one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0]) / 2


def shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(P,): the area that each of `a` (P, 4, 2) shares with its row of `b`. Both are untangled."""
    shared = np.empty(len(a))
    for start in range(0, len(a), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        origin = b[rows, :1]
        shared[rows] = _shared_areas(a[rows] - origin, b[rows] - origin)
    return shared


def _shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Half the signed sum, over all pairs of edges, of the area between the two.

    Two intervals share (|a1 - b2| + |a2 - b1| - |a1 - b1| - |a2 - b2|) / 2, and this is its
    integral along x. No point is classed as in or out, so coincident edges are no special case.
    """
    a_left, a_right, a_y, a_slope, a_way = _edges(a)[:, :, None]
    b_left, b_right, b_y, b_slope, b_way = _edges(b)[:, None]
    left = np.maximum(a_left, b_left)
    width = (np.minimum(a_right, b_right) - left).clip(min=0)
    first = a_y + a_slope * (left - a_left) - b_y - b_slope * (left - b_left)
    last = first + (a_slope - b_slope) * width
    gaps = np.abs(first) + np.abs(last)
    # Where the edges cross, the trapezium between them is two triangles.
    gaps += 2 * (first * last).clip(max=0) / gaps.clip(min=1e-300)
    return np.abs((gaps * width * a_way * b_way).sum(axis=(0, 1))) / 4


def _edges(polygons: np.ndarray) -> np.ndarray:
    """(5, 4, N): each edge's left and right x, its y on the left, slope and direction along x."""
    x, y = _columns(polygons)
    run, rise = x[_NEXT] - x, y[_NEXT] - y
    slope = np.divide(rise, run, out=np.zeros_like(run), where=np.abs(run) > 1e-12)
    left, right = np.minimum(x, x[_NEXT]), np.maximum(x, x[_NEXT])
    return np.stack([left, right, np.where(run > 0, y, y[_NEXT]), slope, np.sign(run)])


def _columns(polygons: np.ndarray) -> np.ndarray:
    """(2, 4, N), so that arithmetic runs along the polygons."""
    return np.ascontiguousarray(polygons.T, dtype=float)
