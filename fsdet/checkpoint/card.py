"""What a model says of itself, as plain values: all that prediction needs besides the network."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fsdet.data.imagery import band_count
from fsdet.data.records import BoxKindName
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError


@dataclass(frozen=True)
class Imagery:
    """How a scene becomes the model's tiles."""

    tile_size: int  # in the model's pixels; 0 takes the scene whole
    tile_overlap: int
    tile_scales: tuple[float, ...]  # multiples of a class's zoom; the scene is tiled at each
    short_side: int  # each tile is resized to this; 0 keeps it as it is
    max_side: int
    bands: tuple[int, ...]  # of a raster, from 1, as red, green and blue; () follows its tags
    stretch: tuple[float, ...]  # what becomes 0 and 255 in deeper imagery: a `Stretch`'s numbers
    crowd: int = 0  # a tile with this many objects is searched again in quarters; 0 never
    bands_of: int = 0  # how many the rasters had that `bands` were chosen from; 0 if not known

    def bands_for(self, image: Path | np.ndarray) -> tuple[int, ...]:
        """The model's bands, or () for a plain grey or colour image if they came from others.

        Another sensor numbers its bands otherwise, so there they would swap colours unseen.
        """
        count = band_count(image) if self.bands and self.bands_of else self.bands_of
        if count == self.bands_of:
            return self.bands
        if count <= 3:
            return ()
        raise UserError(
            f"The model takes bands {', '.join(map(str, self.bands))} of {self.bands_of}, and "
            f"{image if isinstance(image, Path) else 'the array'} has {count}. "
            "Say which to use with --bands."
        )


@dataclass(frozen=True)
class ModelCard:
    name: str  # for messages
    boxes: BoxKindName
    counts: dict[str, int]  # training objects of each class, in the network's order
    novel: tuple[str, ...]
    held_out: tuple[str, ...]  # classes that base training left out, to be taught later
    thresholds: dict[str, float]  # `predict`'s, by class
    zooms: dict[str, Zoom]  # by class
    imagery: Imagery
    scoring_floor: float  # the lowest score that AP takes
    nms_threshold: float
    history: tuple[str, ...]  # where the weights came from, first step first
    licence: str  # of the weights that it started from
    trained_on: tuple[str, ...]  # digests of the images
    max_detections: int = 0  # that scoring takes from an image, for each of its tiles; 0 takes all
    # The classes that dense heads answer for, each with the tiling that takes `imagery`'s place.
    dense: dict[str, Imagery] = field(default_factory=dict)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.counts)

    def imagery_of(self, name: str) -> Imagery:
        return self.dense.get(name, self.imagery)

    def check_boxes(self, boxes: str | None) -> None:
        if boxes and boxes != self.boxes:
            raise UserError(f"{self.name} finds {self.boxes} boxes, not {boxes} ones.")
