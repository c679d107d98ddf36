"""From what people draw to four corners. Points are flat lists, x1, y1, ... xn, yn, in pixels."""

import math
from collections.abc import Sequence

from fsdet.data.formats.faults import FileFault


def hull(points: Sequence[float]) -> list[float]:
    xs, ys = points[0::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def upright_corners(bbox: Sequence[float]) -> list[float]:
    left, top, right, bottom = bbox
    return [left, top, right, top, right, bottom, left, bottom]


def turned_corners(x: float, y: float, width: float, height: float, angle: float) -> list[float]:
    """A rectangle about (x, y), turned by `angle` degrees counter-clockwise on screen."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    offsets = upright_corners([-width / 2, -height / 2, width / 2, height / 2])
    return [
        value
        for right, down in zip(offsets[0::2], offsets[1::2], strict=True)
        for value in (x + right * cos + down * sin, y + down * cos - right * sin)
    ]


def is_upright(corners: Sequence[float], tolerance: float = 0.25) -> bool:
    """Whether four corners are those of their hull. The default allows for rounding."""
    points = list(zip(corners[0::2], corners[1::2], strict=True))
    left, top, right, bottom = hull(corners)
    return all(
        any(abs(x - side) <= tolerance and abs(y - end) <= tolerance for x, y in points)
        for side in (left, right)
        for end in (top, bottom)
    )


def is_outside(bbox: list[float], width: int, height: int) -> bool:
    """Whether nothing of the box is in the image. To overhang an edge is no fault."""
    left, top, right, bottom = bbox
    return left >= width or top >= height or right <= 0 or bottom <= 0


def is_speck(bbox: list[float]) -> bool:
    """Whether the box is under a pixel each way, as one in fractions or degrees is."""
    left, top, right, bottom = bbox
    return right - left < 1 and bottom - top < 1


def four_corners(points: Sequence[float]) -> list[float]:
    """A quadrilateral's own corners; for any other shape, the least rectangle around it."""
    distinct = list(dict.fromkeys(zip(points[0::2], points[1::2], strict=True)))
    if len(distinct) == 4:
        return [value for point in distinct for value in point]
    if len(distinct) > 2:
        import shapely

        # GEOS loses precision far from the origin.
        x0, y0 = distinct[0]
        line = shapely.linestrings([(x - x0, y - y0) for x, y in distinct])
        ring = shapely.get_coordinates(shapely.oriented_envelope(line))
        if len(ring) == 5:
            return (ring[:4] + distinct[0]).ravel().tolist()
    return [*min(distinct), *max(distinct), *max(distinct), *min(distinct)]  # has no area


def refuse_radians(angles: Sequence[float], cure: str) -> None:
    """Stop where angles that should be degrees are all small enough to be radians."""
    if 0 < max(map(abs, angles), default=0) <= 2 * math.pi:
        raise FileFault(
            "no angle is above 6.28, so they may be radians, where degrees counter-clockwise "
            f"about the centre are expected; convert them, or {cure}"
        )
