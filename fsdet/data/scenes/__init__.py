"""Generated overhead scenes with labels, so that the demo and the tests need no download."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fsdet.data.scenes import sprites
from fsdet.data.scenes.folder import Scene, write_subset
from fsdet.data.scenes.painting import find_spots, paint_apron, paint_coast, paint_object
from fsdet.data.scenes.sprites import Airframe

BASE_CLASSES = ("court", "ship", "tank", "vehicle")
NOVEL_CLASSES = ("airplane",)

_SPRITES = {
    "airplane": sprites.airplane,
    "court": sprites.court,
    "ship": sprites.ship,
    "tank": sprites.tank,
    "vehicle": sprites.vehicle,
}

# Each type, with its share of the training objects. Every rare type is one change away from
# a common one, which is what makes a long tail hard.
_AIRCRAFT = {
    "twinjet": (Airframe(), 24),
    "turboprop": (Airframe(sweep=0.03, chord=0.16), 18),
    "quadjet": (Airframe(engines_per_wing=2), 14),
    "delta": (Airframe(span=0.7, sweep=0.36, chord=0.46, engines_per_wing=0), 11),
    "widebody": (Airframe(girth=0.19), 6),
    "quadprop": (Airframe(sweep=0.03, chord=0.16, engines_per_wing=2), 5),
    "bizjet": (Airframe(engines_per_wing=0), 4),
    "bomber": (Airframe(sweep=0.36, engines_per_wing=2), 3),
    "patrol": (Airframe(sweep=0.03, chord=0.16, tail_span=0.58), 2),
    "interceptor": (Airframe(span=0.7, sweep=0.36, chord=0.46), 2),
}
AIRCRAFT_CLASSES = tuple(_AIRCRAFT)


def generate_scenes(folder: Path, *, train: int, test: int, seed: int = 0, size: int = 192) -> Path:
    """Write `train` and `test` coastal scenes, `size` pixels square, and return `folder`.

    The folder is in VOC's layout, with the lists `trainval` and `test`, and oriented boxes in
    `labelTxt/`. Base and novel classes appear in both lists. Neither list depends on the
    other's length.
    """
    for stream, (subset, count) in enumerate({"trainval": train, "test": test}.items()):
        rng = np.random.default_rng([seed, stream])
        on_land = _deal(rng, [name for name in _SPRITES if name != "ship"])
        write_subset(folder, subset, (_coast(rng, size, on_land) for _ in range(count)))
    return folder


def generate_fine_grained_scenes(
    folder: Path, *, train: int, val: int, test: int, seed: int = 0, size: int = 192
) -> Path:
    """Write airfields with ten types of aircraft that differ only in shape; return `folder`.

    The layout is that of `generate_scenes`. In `train` the rarest type has a twelfth of the
    commonest's objects; `val` and `test` are balanced.
    """
    long_tail = [name for name, (_, share) in _AIRCRAFT.items() for _ in range(share)]
    for stream, (subset, count) in enumerate({"train": train, "val": val, "test": test}.items()):
        rng = np.random.default_rng([seed, stream])
        types = _deal(rng, long_tail if subset == "train" else list(_AIRCRAFT))
        write_subset(folder, subset, (_airfield(rng, size, types) for _ in range(count)))
    return folder


def _deal(rng: np.random.Generator, deck: list[str]) -> Iterator[str]:
    """Shuffle and deal without end: unlike free draws, this keeps the shares in a small set."""
    while True:
        yield from rng.permutation(deck).tolist()


def _coast(rng: np.random.Generator, size: int, on_land: Iterator[str]) -> Scene:
    image, inland = paint_coast(rng, size)
    labels = []
    for spot in find_spots(rng, size):
        x, y = spot.centre.astype(int)
        if abs(inland[y, x]) < spot.side / 3:
            continue  # it would straddle the shore
        name = next(on_land) if inland[y, x] > 0 else "ship"
        if name == "tank":
            spot = spot._replace(degrees=0)  # a disc shows no angle to learn
        labels.append(paint_object(image, name, _SPRITES[name](rng), spot))
    return image, labels


def _airfield(rng: np.random.Generator, size: int, types: Iterator[str]) -> Scene:
    image = paint_apron(rng, size)
    labels = []
    for spot, name in zip(find_spots(rng, size), types, strict=False):
        frame, _ = _AIRCRAFT[name]
        labels.append(paint_object(image, name, sprites.airplane(rng, frame), spot))
    return image, labels
