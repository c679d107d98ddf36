"""Chips: the pieces of the user's images that teaching looks at, with the labels that lie on them.

A chip's pixels and labels are at the scale that the network sees.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsdet.data.imagery import open_image, read_windows
from fsdet.data.polygons import box_corners
from fsdet.data.records import Annotation, Record
from fsdet.data.selection import distinct_objects, is_degenerate
from fsdet.data.sources import Window

SIDE = 512  # pixels around a label
WHOLE = 640  # an image's side up to this is not cut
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

    def moved(self, affine: np.ndarray) -> "Instance":
        outline, body = (p @ affine[:, :2].T + affine[:, 2] for p in (self.outline, self.body))
        return Instance(self.label, outline, body, self.box)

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

    def as_drawn(self, box: Box) -> Instance:
        """With its own corners for an outline."""
        corners = self.place(box.corners or box_corners(box.hull).flat)
        return Instance(box.label, corners, corners, box)


def boxes_of(record: Record, classes: Sequence[str], oriented: bool) -> list[Box]:
    """Each object once. Those of other classes than `classes` show what not to find."""
    path = Path(record["file_name"])

    def as_box(item: Annotation) -> Box:
        label = classes.index(item["name"]) if item["name"] in classes else BACKGROUND
        has_angle = oriented and "polygon" in item and not item.get("hull_only")
        corners = tuple(item["polygon"]) if has_angle else ()
        return Box(path, IGNORED if item.get("ignore") else label, tuple(item["bbox"]), corners)

    objects = [item for item in distinct_objects(record["annotations"]) if not is_degenerate(item)]
    marked = [Box(path, BACKGROUND, tuple(hull), ()) for hull in record.get("background", [])]
    return [*map(as_box, objects), *marked]


def share_inside(boxes: Sequence[Box], window: Window, record: Record) -> np.ndarray:
    """For each box, how much of its part within the image lies in `window`."""
    size = (record["width"], record["height"])
    hulls = np.reshape([box.hull for box in boxes], (-1, 2, 2)).clip(0, size)
    seen = hulls.clip(window[:2], np.add(window[:2], window[2:]))
    inside, whole = (np.diff(corners, axis=1).prod(axis=(1, 2)) for corners in (seen, hulls))
    return inside / whole.clip(min=1e-9)


def window_around(
    centre: np.ndarray, side: float, record: Record, scale: tuple[float, float]
) -> Window:
    """About `side` of the network's pixels each way, within the image."""
    whole = np.array([record["width"], record["height"]])
    size = np.ceil(side / np.array(scale)).astype(int)
    size = np.where(whole <= size * WHOLE / SIDE, whole, size)
    start = np.round(centre - size / 2).astype(int).clip(0, whole - size)
    return Window(*start.tolist(), *size.tolist())


def read_chips(
    path: Path,
    windows: Sequence[Window],
    scale: tuple[float, float],
    bands: Sequence[int],
    stretch: Sequence[float],
) -> list[Chip]:
    wanted = [
        (window, (max(1, round(window.width * scale[0])), max(1, round(window.height * scale[1]))))
        for window in windows
    ]
    if not wanted:
        return []
    with open_image(path, bands, stretch) as source:
        pieces = zip(windows, read_windows(source, wanted), strict=True)
        return [Chip(path, window, scale, np.array(pixels)) for window, pixels in pieces]
