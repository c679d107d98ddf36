"""Views: crops of the chips at random scales, angles and tones, with more objects pasted in."""

import math
from collections.abc import Sequence
from itertools import chain, cycle, islice
from typing import NamedTuple

import cv2
import numpy as np
from fvcore.common.config import CfgNode

from fsdet.adapt.chips import BACKGROUND, Chip, Instance, Source

SIDE = 224
_FRAME = np.array([0, 0, SIDE, SIDE])
_GREY = (115, 115, 115)
# The greatest factor of each, up or down.
_ASPECT, _GAMMA, _TINT, _PASTED_TINT, _SATURATION, _CONTRAST = 1.2, 1.4, 1.08, 1.04, 1.6, 1.3
_BRIGHTNESS = 15  # of 255
_LEAST_OBJECT, _MOST_OBJECT, _MOST_PASTED = 10, 0.8 * SIDE, 0.6 * SIDE  # pixels
_CONTEXT = 1.15  # a pasted object brings ground with it, so that its edge is a natural one
_MOST_COVERED = 0.15  # the share of an object that a pasted one may hide
_FEW_NEGATIVES = 20


class View(NamedTuple):
    chip: Chip
    affine: np.ndarray  # (2, 3), from the chip's pixels to the view's
    pasted: list[Instance]  # in the view's pixels

    def instances(self) -> list[Instance]:
        """All the labels, in the view's pixels. What a pasted object hides is ignored."""
        covers = [item.hull for item in self.pasted]
        own = (i.moved(self.affine) for i in self.chip.instances + (self.chip.pseudo_labels or []))
        shown = [item for item in own if not is_clear(item.hull, [_FRAME], 0)]
        kept = [i if is_clear(i.hull, covers, 2 * _MOST_COVERED) else i.ignored() for i in shown]
        return kept + self.pasted


def anchors_for(
    labels: Sequence[Source], count: int, random: np.random.Generator
) -> list[tuple[Chip, Instance | None]]:
    """What `count` views of objects are to show, each class alike, and some more of background.

    Every fifth has no anchor, so that it shows another part of its chip.
    """
    by_class: dict[int, list[Source]] = {}
    for row in random.permutation(len(labels)).tolist():
        by_class.setdefault(labels[row][1].label, []).append(labels[row])
    marked = by_class.pop(BACKGROUND, [])
    # A large box of background gets a view for each part of it, once all have had one.
    parts = [np.prod(np.ptp(item.outline, axis=0)) / SIDE**2 for _, item in marked]
    more = [source for source, n in zip(marked, parts, strict=True) for _ in range(int(n))]
    negatives = (marked + more)[: max(_FEW_NEGATIVES, count // 2)]
    turns = chain.from_iterable(zip(*map(cycle, by_class.values()), strict=False))
    objects = enumerate(islice(turns, count), start=1)
    return [*((chip, item if number % 5 else None) for number, (chip, item) in objects), *negatives]


def draw_view(
    chip: Chip,
    anchor: Instance | None,
    sources: Sequence[Source],
    recipe: CfgNode,
    random: np.random.Generator,
) -> tuple[View, np.ndarray]:
    """A view and its (SIDE, SIDE, 3) pixels.

    Args:
        anchor: The label that it is to show. Without one, it may lie anywhere on the chip.
        sources: The objects that may be pasted in.
    """
    size = np.array(chip.pixels.shape[1::-1])
    zoom = _factor(recipe.SCALE_RANGE, random)
    centre = random.uniform(0, size)
    if anchor is not None and anchor.label == BACKGROUND:
        centre = random.uniform(*anchor.hull.reshape(2, 2))
    elif anchor is not None:
        low, high = anchor.hull.reshape(2, 2)
        zoom = _fitted(zoom, high - low, _MOST_OBJECT)
        room = 0.9 * (SIDE / zoom - (high - low)).clip(min=0) / 2
        centre = (low + high) / 2 + random.uniform(-room, room)
    elif max(size) < 2 * SIDE:
        zoom = max(zoom, 1 / zoom)  # else most of it would be padding
    margin = np.minimum(0.9 * SIDE / zoom, size) / 2
    affine = _affine(zoom, centre.clip(margin, size - margin), np.full(2, SIDE / 2), recipe, random)
    pixels = _warped(chip.pixels, affine, cv2.BORDER_CONSTANT)

    taken, pasted = [item.moved(affine).hull for item in chip.instances], []
    for _ in range(recipe.PASTES if sources else 0):
        source, item = sources[int(random.integers(len(sources)))]
        low, high = item.hull.reshape(2, 2)
        zoom = _fitted(_factor(recipe.SCALE_RANGE, random), high - low, _MOST_PASTED)
        for _ in range(10):  # tries at a free place
            move = _affine(zoom, (low + high) / 2, random.uniform(0, SIDE, 2), recipe, random)
            if is_clear((moved := item.moved(move)).hull, taken):
                patch = _toned(
                    _warped(source.pixels, move, cv2.BORDER_REPLICATE), _PASTED_TINT, random
                )
                pixels = _blended(pixels, patch, moved.outline, random)
                taken.append(moved.hull)
                pasted.append(moved)
                break
    return View(chip, affine, pasted), _relit(_toned(pixels, _TINT, random), random)


def is_clear(hull: np.ndarray, others: Sequence[np.ndarray], share: float = _MOST_COVERED) -> bool:
    """Whether it overlaps each of the others by less than `share` of the smaller of the two."""
    boxes = np.reshape(others, (-1, 4))
    low, high = np.maximum(boxes[:, :2], hull[:2]), np.minimum(boxes[:, 2:], hull[2:])
    areas = np.minimum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), (hull[2:] - hull[:2]).prod())
    return bool(((high - low).clip(min=0).prod(axis=1) <= share * areas).all())


def _factor(most: float, random: np.random.Generator) -> float:
    return most ** random.uniform(-1, 1)


def _fitted(zoom: float, sides: np.ndarray, most: float) -> float:
    """The nearest zoom at which an object neither vanishes nor fills the view."""
    return float(np.clip(zoom, _LEAST_OBJECT / sides.max(), most / sides.max()))


def _affine(
    zoom: float, start: np.ndarray, end: np.ndarray, recipe: CfgNode, random: np.random.Generator
) -> np.ndarray:
    """A random stretch, flip and turn that takes the point `start` to `end`."""
    is_free = random.random() < recipe.TURNED_SHARE
    angle = math.tau * (random.random() if is_free else random.integers(4) / 4)
    cos, sin, aspect = math.cos(angle), math.sin(angle), _factor(_ASPECT, random)
    stretch = zoom * np.array([aspect * random.choice([-1, 1]), 1 / aspect])
    linear = np.array([[cos, -sin], [sin, cos]]) * stretch
    return np.column_stack([linear, end - linear @ start])


def _warped(pixels: np.ndarray, affine: np.ndarray, border: int) -> np.ndarray:
    linear = affine[:, :2]
    if (zoom := math.sqrt(abs(np.linalg.det(linear)))) < 0.75:  # against aliasing
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom)
    # OpenCV counts from the centres of pixels, and boxes from their corners.
    matrix = np.column_stack([linear, affine[:, 2] + linear.sum(axis=1) / 2 - 0.5])
    return cv2.warpAffine(pixels, matrix, (SIDE, SIDE), borderMode=border, borderValue=_GREY)


def _toned(pixels: np.ndarray, tint: float, random: np.random.Generator) -> np.ndarray:
    """With another gamma, and each colour up to `tint` times as strong or weak."""
    gains = tint ** random.uniform(-1, 1, 3)
    curve = np.linspace(0, 1, 256)[None, :, None] ** _factor(_GAMMA, random) * gains
    return cv2.LUT(pixels, (255 * curve).round().clip(0, 255).astype(np.uint8))


def _relit(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With another saturation, contrast and brightness, as another sensor or season would give."""
    saturation, contrast = _factor(_SATURATION, random), _factor(_CONTRAST, random)
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = pixels.mean() * (1 - contrast) + random.uniform(-_BRIGHTNESS, _BRIGHTNESS)
    return cv2.transform(pixels, np.column_stack([mixing, np.full(3, offset)]))


def _blended(
    pixels: np.ndarray, patch: np.ndarray, outline: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    middle, alpha = (outline.min(axis=0) + outline.max(axis=0)) / 2, np.zeros((SIDE, SIDE), "f4")
    cv2.fillConvexPoly(alpha, (middle + _CONTEXT * (outline - middle)).astype(np.int32), (1.0,))
    soft = cv2.GaussianBlur(alpha, (0, 0), random.uniform(0.5, 1.5))
    return cv2.blendLinear(patch, pixels, soft, 1 - soft)
