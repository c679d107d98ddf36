"""Resize, flip and turn an image together with its objects' corners."""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from torch import Tensor

Scale: TypeAlias = float | tuple[float, float]  # for both axes, or along x and along y

FLIPS = {
    "none": [(False, False)],
    "horizontal": [(False, False), (True, False)],
    "vertical": [(False, False), (False, True)],
    "any": [(False, False), (True, False), (False, True), (True, True)],
}


class View(NamedTuple):
    """One way of showing an image, applied in this order."""

    short_side: int = 0  # pixels; 0 keeps the resolution
    max_side: int = 0
    flip_x: bool = False
    flip_y: bool = False
    degrees: float = 0.0  # counter-clockwise


def show(
    pixels: np.ndarray, points: np.ndarray, view: View, scale: Scale = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """(height, width, 3) pixels and (..., 2) points as `view` shows them, `scale` times as big."""
    height, width = pixels.shape[:2]
    size = shown_size(width, height, view, scale)
    pixels, points = resize(pixels, size), points * np.divide(size, (width, height))
    if view.flip_x:
        pixels, points = pixels[:, ::-1], points * (-1, 1) + (size[0], 0)
    if view.flip_y:
        pixels, points = pixels[::-1], points * (1, -1) + (0, size[1])
    return _turn(pixels, points, view.degrees) if view.degrees else (pixels, points)


def shown_size(width: int, height: int, view: View, scale: Scale = 1.0) -> tuple[int, int]:
    """The width and height that `show` resizes to. Sides round as in Detectron2."""
    if view.short_side:
        ratio = view.short_side / min(width, height)
        sides = width * ratio, height * ratio
        shrink = min(1, view.max_side / max(sides))
        width, height = (int(side * shrink + 0.5) for side in sides)
    scale_x, scale_y = along_axes(scale)
    return max(1, round(width * scale_x)), max(1, round(height * scale_y))


def along_axes(scale: Scale) -> tuple[float, float]:
    return scale if isinstance(scale, tuple) else (scale, scale)


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """By Pillow's filter, as in Detectron2, so that imported models see the pixels they know."""
    if size == pixels.shape[1::-1]:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))


def _turn(pixels: np.ndarray, points: np.ndarray, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Turn about the centre, on a canvas that grows to hold the whole image."""
    import cv2

    rotation = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2].round(12)
    size = np.array(pixels.shape[1::-1])
    canvas = np.ceil(np.abs(rotation) @ size).astype(int)
    shift = canvas / 2 - rotation @ size / 2
    if degrees % 90 == 0:
        turned = np.rot90(pixels, int(degrees // 90))
    else:
        # OpenCV puts whole coordinates at pixel centres; ours are at their corners.
        matrix = np.column_stack([rotation, shift + rotation.sum(axis=1) / 2 - 0.5])
        turned = cv2.warpAffine(np.ascontiguousarray(pixels), matrix, canvas.tolist())
    return turned, points @ rotation.T + shift


def to_tensor(pixels: np.ndarray, channel_order: str) -> "Tensor":
    """RGB pixels as the model's (3, height, width) input, in "RGB" or "BGR" order."""
    import torch

    ordered = pixels[:, :, ::-1] if channel_order == "BGR" else pixels
    return torch.from_numpy(ordered.copy()).permute(2, 0, 1)
