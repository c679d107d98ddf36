"""What a model says of itself, as plain values: all that prediction needs besides the network."""

from dataclasses import dataclass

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
    stretch: tuple[float, float]  # the percentiles that become 0 and 255, in deeper imagery
    crowd: int = 0  # a tile with this many objects is searched again in quarters; 0 never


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

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.counts)

    def check_boxes(self, boxes: str | None) -> None:
        if boxes and boxes != self.boxes:
            raise UserError(f"{self.name} finds {self.boxes} boxes, not {boxes} ones.")
