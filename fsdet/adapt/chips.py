"""Chips: the pieces of the user's images that teaching looks at, with the labels that lie on them.

A chip's pixels and labels are at the scale that the network sees.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsdet.data.imagery import read_window
from fsdet.data.polygons import box_corners
from fsdet.data.records import Annotation, Record
from fsdet.data.selection import distinct_objects, is_degenerate
from fsdet.data.sources import Window

CHIP_SIDE = 512  # pixels around a label
_SLACK = 1.25  # an image that is only so many times larger is taken whole
IGNORED, BACKGROUND = -1, -2  # in place of a class: neither object nor background; no object


class Box(NamedTuple):
    """A label as the user gave it, in the image's pixels. It is the same in every chip."""

    path: Path
    label: int  # a class, IGNORED or BACKGROUND
    hull: tuple[float, ...]  # x1, y1, x2, y2
    corners: tuple[float, ...]  # x1, y1, ... x4, y4 if it was drawn with an angle, else empty


class Instance(NamedTuple):
    """A label in the pixels of a chip or a view."""

    label: int
    outline: np.ndarray  # (P, 2), convex
    body: np.ndarray  # (P, 2): what an oriented box is drawn around
    box: Box | None = None  # None for a pseudo-label
    is_guess: bool = False  # no outline was seen in the box, so it has an ellipse

    def moved(self, affine: np.ndarray) -> "Instance":
        outline, body = (p @ affine[:, :2].T + affine[:, 2] for p in (self.outline, self.body))
        return self._replace(outline=outline, body=body)

    def ignored(self) -> "Instance":
        return self._replace(label=IGNORED)

    @property
    def hull(self) -> np.ndarray:
        return np.concatenate([self.outline.min(axis=0), self.outline.max(axis=0)])


@dataclass(eq=False)
class Chip:
    path: Path
    window: Window  # in the image's pixels
    scale: tuple[float, float]  # asked for, along x and y
    pixels: np.ndarray  # (height, width, 3)
    instances: list[Instance] = field(default_factory=list)  # the user's labels
    pseudo_labels: list[Instance] | None = None  # None until it has been searched

    def place(self, points: Iterable[float]) -> np.ndarray:
        """The (P, 2) places in the chip of the image's x1, y1, x2, y2, ..."""
        x, y, width, height = self.window
        size = np.array(self.pixels.shape[1::-1])
        return (np.reshape(list(points), (-1, 2)) - (x, y)) * size / (width, height)

    def shows(self, point: np.ndarray) -> bool:
        """`point` is in the image's pixels."""
        offset = point - self.window[:2]
        return bool(((offset >= 0) & (offset < self.window[2:])).all())

    def as_drawn(self, box: Box) -> Instance:
        """With its own corners for an outline."""
        corners = self.place(box.corners or box_corners(box.hull).flat)
        return Instance(box.label, corners, corners, box)


Source = tuple[Chip, Instance]  # a label, and a chip that shows it


class Scene:
    """One of the user's images, of any size, and its labels."""

    def __init__(self, record: Record, classes: Sequence[str], oriented: bool) -> None:
        """Objects of other classes than `classes` show what not to find."""
        self.path = path = Path(record["file_name"])
        self.size = np.array([record["width"], record["height"]])

        def as_box(item: Annotation) -> Box:
            label = classes.index(item["name"]) if item["name"] in classes else BACKGROUND
            has_angle = oriented and "polygon" in item and not item.get("hull_only")
            corners = tuple(item["polygon"]) if has_angle else ()
            hull = tuple(np.clip(item["bbox"], 0, np.tile(self.size, 2)).tolist())
            return Box(path, IGNORED if item.get("ignore") else label, hull, corners)

        objects = filterfalse(is_degenerate, distinct_objects(record["annotations"]))
        marked = [Box(path, BACKGROUND, tuple(hull), ()) for hull in record.get("background", [])]
        self.boxes = [*map(as_box, objects), *marked]
        self.has_objects = any(box.label >= 0 for box in self.boxes)
        self._hulls = np.reshape([box.hull for box in self.boxes], (-1, 2, 2)).clip(0, self.size)

    def shares_in(self, window: Window) -> dict[Box, float]:
        """For each box that reaches into `window`, how much of its part in the image does."""
        seen = self._hulls.clip(window[:2], np.add(window[:2], window[2:]))
        inside, whole = (np.diff(hulls, axis=1).prod(axis=(1, 2)) for hulls in (seen, self._hulls))
        return {self.boxes[row]: inside[row] / whole[row] for row in np.flatnonzero(inside)}

    def cut(
        self,
        centre: np.ndarray,
        side: float,
        scale: tuple[float, float],
        bands: Sequence[int],
        stretch: Sequence[float],
    ) -> Chip:
        """About `side` of the network's pixels each way, as near `centre` as the image allows."""
        size = np.ceil(side / np.array(scale)).astype(int)
        size = np.where(self.size <= _SLACK * size, self.size, size)
        start = np.round(centre - size / 2).astype(int).clip(0, self.size - size)
        window = Window(*start.tolist(), *size.tolist())
        width, height = np.round(size * scale).astype(int).clip(min=1).tolist()
        pixels = read_window(self.path, window, bands, stretch, (width, height))
        return Chip(self.path, window, scale, np.array(pixels))
