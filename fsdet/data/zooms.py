"""How much to resize an image, so that objects look as large as they did in training."""

import math
from pathlib import Path
from typing import NamedTuple

from fsdet.data.georeference import read_georeference

_CLOSE_ENOUGH = 1.05  # resampling blurs more than a few percent of size matter


class Zoom(NamedTuple):
    """How large a class's objects were shown in training, and so are to be shown again."""

    scale: float = 1.0  # the model's pixels for each of an image's
    metres: float = 0.0  # of ground in one of the model's pixels; where known, it decides the scale
    overlap: int = 0  # the least that tiles must share, in the model's pixels


def scale_for(zoom: Zoom, path: Path | None) -> float:
    """The model's pixels for each of this image's; None stands for an array.

    Ground metres decide where both the zoom and the image know them.
    """
    place = read_georeference(path) if zoom.metres and path else None
    if place is None:
        return zoom.scale
    scale = place.metres / zoom.metres
    # The zoom's own scale comes second, so that like scenes are all cut alike.
    return next((usual for usual in (1.0, zoom.scale) if is_close(scale, usual)), scale)


def scales_for(zoom: Zoom, path: Path | None) -> tuple[float, float]:
    """`scale_for` along x and along y, which differ where pixels are not square on the ground.

    The model's pixels then are square, and as many as `scale_for` alone would give.
    """
    scale, place = scale_for(zoom, path), read_georeference(path) if path else None
    if place is None or is_close(place.aspect, 1):
        return scale, scale
    return scale * math.sqrt(place.aspect), scale / math.sqrt(place.aspect)


def is_close(scale: float, other: float) -> bool:
    return abs(math.log(scale / other)) <= math.log(_CLOSE_ENOUGH)
