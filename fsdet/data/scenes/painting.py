"""Painting one scene: the ground, the places for objects, and the objects."""

from typing import NamedTuple

import cv2
import numpy as np

from fsdet.data.scenes.sprites import Colour, Sprite

_SPOT_SIDES = (40, 64)  # pixels
_SUBPIXEL_BITS = 4


class Spot(NamedTuple):
    """A square, turned about its centre, that one sprite is scaled to."""

    centre: np.ndarray  # x, y
    side: float
    degrees: float

    @property
    def radius(self) -> float:
        return self.side / np.sqrt(2)

    def place(self, points: np.ndarray) -> np.ndarray:
        """A sprite's points (K, 2) in the image's pixels."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        return self.centre + self.side * points @ np.array([[cos, -sin], [sin, cos]])


class Label(NamedTuple):
    name: str
    box: np.ndarray  # x1, y1, x2, y2, tight around the object
    polygon: np.ndarray  # (4, 2), along the object's own axes


def paint_coast(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Fields beside a sea: RGB (size, size, 3), and each pixel's distance inland (size, size)."""
    heading = rng.uniform(0, 2 * np.pi)
    y, x = np.mgrid[:size, :size] - size / 2
    inland = x * np.cos(heading) + y * np.sin(heading) + size * rng.uniform(-0.2, 0.55)
    inland += 5 * _noise(rng, size, 48)

    land = _mottle(rng, size, (88, 116, 70), (148, 140, 100))
    beach = _blend(np.array((196, 184, 148)), land, (inland - 3) / 6)
    sea = _blend(_mottle(rng, size, (26, 62, 88), (34, 78, 100)), (72, 128, 132), 1 + inland / 16)
    return _add_grain(rng, _blend(sea, beach, inland / 2)), inland


def paint_apron(rng: np.random.Generator, size: int) -> np.ndarray:
    """An airfield's concrete with a taxi line: RGB (size, size, 3)."""
    concrete = _mottle(rng, size, (128, 128, 124), (152, 150, 142))
    concrete[rng.integers(32) :: 32] -= 8
    concrete[:, rng.integers(32) :: 32] -= 8
    image = _add_grain(rng, concrete)
    left, right = rng.integers(size, size=2).tolist()
    cv2.line(image, (0, left), (size, right), (190, 170, 84), 1, cv2.LINE_AA)
    return image


def find_spots(rng: np.random.Generator, size: int) -> list[Spot]:
    """Spots inside the image that do not overlap, however they are turned."""
    spots: list[Spot] = []
    for _ in range(size * size // 1500):
        side = rng.uniform(*_SPOT_SIDES)
        margin = side / np.sqrt(2)
        new = Spot(rng.uniform(margin, size - margin, 2), side, rng.uniform(0, 360))
        if all(np.hypot(*(new.centre - old.centre)) > new.radius + old.radius for old in spots):
            spots.append(new)
    return spots


def paint_object(image: np.ndarray, name: str, sprite: Sprite, spot: Spot) -> Label:
    """Paint `sprite` and its shadow into `image`."""
    shaded = image.copy()
    for part in sprite:
        _fill(shaded, spot.place(part.outline) + 2, (10, 14, 22))
    cv2.addWeighted(image, 0.6, shaded, 0.4, 0, dst=image)
    for part in sprite:
        _fill(image, spot.place(part.outline), part.colour)

    points = np.concatenate([part.outline for part in sprite])
    (x1, y1), (x2, y2) = points.min(axis=0), points.max(axis=0)
    placed = spot.place(points)
    return Label(
        name,
        box=np.concatenate([placed.min(axis=0), placed.max(axis=0)]),
        polygon=spot.place(np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])),
    )


def _fill(image: np.ndarray, outline: np.ndarray, colour: Colour) -> None:
    # OpenCV puts whole numbers at the centres of pixels; labels put them at the corners.
    fixed_point = np.round((outline - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(image, [fixed_point], colour, cv2.LINE_AA, _SUBPIXEL_BITS)


def _noise(rng: np.random.Generator, size: int, wavelength: int) -> np.ndarray:
    cells = size // wavelength + 2
    return cv2.resize(rng.normal(size=(cells, cells)), (size, size), interpolation=cv2.INTER_CUBIC)


def _blend(start: np.ndarray, end: np.ndarray | Colour, amount: np.ndarray) -> np.ndarray:
    return start + (end - start) * amount.clip(0, 1)[..., None]


def _mottle(rng: np.random.Generator, size: int, dark: Colour, light: Colour) -> np.ndarray:
    amount = 0.5 + 0.3 * _noise(rng, size, 64) + 0.12 * _noise(rng, size, 10)
    return _blend(np.array(dark), light, amount)


def _add_grain(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    grain = 3 * _noise(rng, len(image), 2)[..., None]
    return (image * rng.uniform(0.9, 1.1) + grain).clip(0, 255).astype(np.uint8)
