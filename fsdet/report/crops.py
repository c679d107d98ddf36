"""The ground around a mistake, small enough to embed in a page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fsdet.data.image_files import image_exists
from fsdet.data.imagery import image_size
from fsdet.data.sources import Window
from fsdet.errors import UserError
from fsdet.evaluation.mistakes import Mistake

WindowReader = Callable[..., np.ndarray]  # `read_window`, perhaps with its bands and stretch set

_CONTEXT = 1.8  # a crop's side over that of the boxes in it
_MIN_SIDE, _STORED_SIDE = 64, 320  # pixels


@dataclass(frozen=True, eq=False)
class Crop:
    mistake: Mistake
    frame: Window  # a square of the image, which may reach past its edge
    shown: Window | None = None  # the part that has pixels; None without a readable image
    address: str = ""  # those pixels, as a data URL


def crop(mistake: Mistake, read_window: WindowReader) -> Crop:
    corners = np.vstack([box for box in (mistake.label, mistake.detection) if box is not None])
    low, high = corners.min(axis=0), corners.max(axis=0)
    side = round(max(_CONTEXT * (high - low).max(), _MIN_SIDE))
    start = ((low + high - side) / 2).round().astype(int)
    blank = Crop(mistake, _square(start, side))
    path = Path(mistake.record["file_name"])
    if not image_exists(path):
        return blank
    try:
        size = np.array(image_size(path))
        if (high <= 0).any() or (low >= size).any():
            return blank
        spare = size - side
        start = start.clip(np.minimum(spare, 0), np.maximum(spare, 0))
        shown = Window(*start.clip(min=0).tolist(), *np.minimum(size, side).tolist())
        stored = np.ceil(np.array(shown[2:]) * min(1, _STORED_SIDE / side)).astype(int)
        pixels = read_window(path, shown, size=tuple(stored.tolist()))
    except UserError:  # the scores stand without this picture
        return blank
    return Crop(mistake, _square(start, side), shown, _data_url(pixels))


def _square(start: np.ndarray, side: int) -> Window:
    return Window(int(start[0]), int(start[1]), side, side)


def _data_url(pixels: np.ndarray) -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
