"""What generated objects look like from above: coloured polygons, painted in order.

A sprite points along +x and lies inside the unit square centred on the origin.
"""

from typing import NamedTuple

import numpy as np

Colour = tuple[int, int, int]  # RGB


class Part(NamedTuple):
    outline: np.ndarray  # (K, 2)
    colour: Colour


Sprite = list[Part]


class Airframe(NamedTuple):
    """An aircraft type. Lengths are fractions of the fuselage's."""

    span: float = 0.92
    sweep: float = 0.20  # how far the wing's tip lies behind its root
    chord: float = 0.22  # of the wing, at its root
    girth: float = 0.12
    tail_span: float = 0.36
    engines_per_wing: int = 1


_WHITE = (238, 238, 232)
_GLASS = (38, 48, 62)
_ENGINE = (62, 72, 92)


def tank(rng: np.random.Generator) -> Sprite:
    roof = _choose(rng, (232, 230, 222), (208, 212, 214), (222, 212, 190))
    return [
        Part(_disc(0.35), (120, 120, 118)),
        Part(_disc(0.32), roof),
        Part(_disc(0.06), (150, 150, 146)),
    ]


def ship(rng: np.random.Generator) -> Sprite:
    hull = _mirror((0.5, 0), (0.38, 0.09), (0.2, 0.14), (-0.44, 0.14), (-0.5, 0.09))
    deck = _choose(rng, (168, 72, 56), (128, 136, 142), (176, 128, 72))
    holds = [Part(_bar(x, x + 0.12, 0.14), (70, 66, 68)) for x in (-0.18, -0.02, 0.14)]
    return [
        Part(hull, (205, 205, 200)),
        Part(hull * (0.95, 0.82), deck),
        *holds,
        Part(_bar(-0.4, -0.26, 0.2), _WHITE),
    ]


def court(rng: np.random.Generator) -> Sprite:
    surface = _choose(rng, (52, 104, 168), (44, 132, 96))
    return [
        Part(_bar(-0.48, 0.48, 0.54), (170, 88, 68)),
        Part(_bar(-0.4, 0.4, 0.4), _WHITE),
        Part(_bar(-0.36, -0.025, 0.34), surface),
        Part(_bar(0.025, 0.36, 0.34), surface),
    ]


def vehicle(rng: np.random.Generator) -> Sprite:
    paint = _choose(rng, (200, 44, 40), (232, 190, 48), (48, 88, 190), (232, 120, 36))
    return [
        Part(_mirror((0.3, 0.1), (0.26, 0.14), (-0.27, 0.14), (-0.3, 0.11)), paint),
        Part(_mirror((0.15, 0.115), (-0.23, 0.105)), _GLASS),
        Part(_bar(-0.16, 0.05, 0.2), paint),
    ]


def airplane(rng: np.random.Generator, frame: Airframe | None = None) -> Sprite:
    span, sweep, chord, girth, tail_span, engines_per_wing = frame or Airframe()
    paint = _choose(rng, _WHITE, (216, 222, 230), (228, 222, 206))
    root, tip, side = 0.16, span / 2, girth / 2
    wing = _mirror((root, 0), (root - sweep, tip), (root - sweep - 0.08, tip), (root - chord, 0))
    tail = _mirror((-0.33, 0), (-0.44, tail_span / 2), (-0.5, tail_span / 2), (-0.47, 0))
    fuselage = _mirror((0.5, 0.01), (0.4, side), (-0.28, side), (-0.5, 0.015))
    engines = [
        Part(_bar(-0.07, 0.12, 0.055) + np.array([root - sweep * out, y * out * tip]), _ENGINE)
        for out in (0.38, 0.74)[:engines_per_wing]
        for y in (-1, 1)
    ]
    return [
        *(Part(outline, paint) for outline in (wing, tail, fuselage)),
        *engines,
        Part(_bar(0.38, 0.4, 0.05), _GLASS),
    ]


def _choose(rng: np.random.Generator, *colours: Colour) -> Colour:
    return colours[rng.integers(len(colours))]


def _mirror(*half: tuple[float, float]) -> np.ndarray:
    """The outline that is symmetric about the x axis, from its points on one side."""
    return np.array([*half, *((x, -y) for x, y in reversed(half))])


def _bar(start: float, end: float, width: float) -> np.ndarray:
    return _mirror((start, width / 2), (end, width / 2))


def _disc(radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
