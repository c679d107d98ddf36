"""The one record that every reader yields: a Detectron2 dataset dict with class names.

Pixels are continuous from 0, so a box over a whole 400 px image is (0, 0, 400, 400).
"""

import logging
from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypedDict

from fsdet.errors import UserError

log = logging.getLogger(__name__)

_MAX_PROBLEMS_LOGGED = 10

BoxKindName = Literal["upright", "oriented"]
Misfit = Literal["scale", "rotate", "keep"]  # for labels that do not fit their image
Coverage = Literal["complete", "partial", "shots"]  # shots: a few drawn from complete labels


class Annotation(TypedDict):
    id: int  # position in the image's label list as read; filtering never renumbers
    name: str  # spelt as in `Dataset.classes`
    bbox: list[float]  # x1, y1, x2, y2: the source's upright box, else the polygon's hull
    difficult: bool  # trains as an object; in scoring, neither a hit nor a miss
    polygon: NotRequired[list[float]]  # x1, y1, ... x4, y4, on every object of oriented data
    ignore: NotRequired[bool]  # a crowd or a withheld label: neither object nor background
    region: NotRequired[bool]  # ground to ignore for every class, and so listed once for each
    hull_only: NotRequired[bool]  # drawn as an upright rectangle, so its angle is not known


class Record(TypedDict):
    image_id: str  # unique in its dataset; the image's stem wherever stems are unique
    file_name: str  # the image's path, which need not exist when only labels are used
    height: int  # 0 where neither the labels nor the image tell
    width: int
    annotations: list[Annotation]
    background: NotRequired[list[list[float]]]  # x1, y1, x2, y2 of ground marked as no object
    coco_id: NotRequired[int]  # how COCO result files refer to this image
    unplaced: NotRequired[bool]  # the boxes are not in pixels, for lack of the image; fatal


@dataclass(frozen=True)
class Problem:
    file: str
    message: str
    fatal: bool = False  # training or scoring on this data would be wrong


@dataclass(frozen=True)
class Dataset:
    source: str  # what was read, in words for the user: "data/chips (VOC, trainval)"
    records: list[Record]
    classes: tuple[str, ...]
    boxes: BoxKindName = "upright"
    novel: tuple[str, ...] = ()  # set by a benchmark's split
    held_out: tuple[str, ...] = ()  # classes that the source has and this dataset leaves out
    split: int | None = field(default=None, kw_only=True)  # a benchmark's, if its name gives one
    problems: list[Problem] = field(default_factory=list)
    category_ids: dict[int, str] = field(default_factory=dict)  # COCO's number for each class
    coverage: Coverage = "complete"  # partial: the images also hold objects without a label
    spare_images: tuple[str, ...] = ()  # rasters that a map layer may be about, but has nothing on
    only_turned: bool = False  # the files that were read give every object as a box with an angle
    is_checked: bool = field(default=False, compare=False)  # against its images' headers

    def log_problems(self) -> None:
        for problem in self.problems[:_MAX_PROBLEMS_LOGGED]:
            log.warning("%s: %s.", problem.file, problem.message)
        if len(self.problems) > _MAX_PROBLEMS_LOGGED:
            log.warning("`fsdet inspect` lists all %d problems.", len(self.problems))

    def refuse_fatal_problems(self) -> None:
        if fatal := [problem for problem in self.problems if problem.fatal]:
            more = f" `fsdet inspect` lists {len(fatal) - 1:,} more." if len(fatal) > 1 else ""
            raise UserError(f"{fatal[0].file}: {fatal[0].message}.{more}")
