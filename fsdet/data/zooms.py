"""How much to resize an image, so that objects look as large as they did in training."""

import math
from pathlib import Path
from typing import Protocol

from fsdet.data.georeference import read_georeference

_CLOSE_ENOUGH = 1.05  # resampling blurs more than a few percent of size matter


class ZoomLike(Protocol):
    @property
    def scale(self) -> float: ...

    @property
    def metres(self) -> float: ...


def scale_for(zoom: ZoomLike, path: Path | None) -> float:
    """The model's pixels for each of this image's; None stands for an array.

    Ground metres decide where both the zoom and the image know them.
    """
    place = read_georeference(path) if zoom.metres and path else None
    if place is None:
        return zoom.scale
    scale = place.metres / zoom.metres
    # The zoom's own scale comes second, so that like scenes are all cut alike.
    return next((usual for usual in (1.0, zoom.scale) if is_close(scale, usual)), scale)


def is_close(scale: float, other: float) -> bool:
    return abs(math.log(scale / other)) <= math.log(_CLOSE_ENOUGH)
