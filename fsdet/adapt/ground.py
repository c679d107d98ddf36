"""Which ground teaching looks at: chips around the labels, and some from elsewhere."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from fvcore.common.config import CfgNode

from fsdet.adapt import views
from fsdet.adapt.checks import is_blank
from fsdet.adapt.chips import BACKGROUND, CHIP_SIDE, IGNORED, Box, Chip, Scene, Source
from fsdet.adapt.labels import outline
from fsdet.data.records import Dataset
from fsdet.data.zooms import Zoom, scales_for
from fsdet.dense.detector import EncodedImage
from fsdet.dense.encoder import Encoder
from fsdet.errors import UserError
from fsdet.progress import progress_bar

# Past these, more labels would add time and memory, and a head this small learns no more.
_MOST_CHIPS, _MOST_OBJECTS, _MOST_BACKGROUND_CHIPS = 192, 3000, 96
_LARGEST_SIDE = 2048  # of a chip around a huge box
_WHOLE, _NEARLY_WHOLE = 0.999, 0.9  # the share of a box that lies in a chip


class Ground:
    """The chips that have been cut so far, and the labels on them."""

    def __init__(
        self,
        cfg: CfgNode,
        encoder: Encoder,
        zooms: dict[str, Zoom],
        random: np.random.Generator,
    ) -> None:
        """`zooms` are those of the classes to teach, in their order."""
        self._cfg, self._encoder, self._random = cfg, encoder, random
        self._classes, self._zooms = list(zooms), list(zooms.values())
        self._scenes: dict[Path, Scene] = {}
        self._chips: list[Chip] = []
        self._homes: dict[Box, Chip] = {}  # a chip that shows the box whole, at its class's scale
        self._known: set[Box] = set()
        self._visited: set[Path] = set()
        self.encoded: dict[Chip, EncodedImage] = {}  # the chips that are home to an object
        self.objects: dict[Box, Source] = {}  # those that teach
        self.recovery: dict[Box, float] = {}  # as `outline` gives it

    def update(self, dataset: Dataset) -> list[Source]:
        """Take `dataset`'s labels in place of any earlier ones, and return those that are new."""
        oriented = self._cfg.MODEL.BOXES == "oriented"
        scenes = [Scene(record, self._classes, oriented) for record in dataset.records]
        self._scenes = {scene.path: scene for scene in scenes}
        self._chips = [chip for chip in self._chips if self.holds(chip)]
        self._homes = {box: chip for box, chip in self._homes.items() if self.holds(chip)}
        self.encoded = {chip: one for chip, one in self.encoded.items() if self.holds(chip)}
        self._cut_around([box for scene in scenes for box in scene.boxes if box.label != IGNORED])
        for chip in progress_bar(self._chips, desc="Outlining", unit="chip"):
            self._label(chip)

        sources = {
            item.box: (chip, item)
            for chip in self._chips
            for item in chip.instances
            if item.box and item.label != IGNORED and self._homes.get(item.box) is chip
        }
        self.objects = {box: source for box, source in sources.items() if box.label >= 0}
        if lacking := set(range(len(self._classes))) - {box.label for box in self.objects}:
            name = self._classes[min(lacking)]
            raise UserError(
                f"{dataset.source}: every box of {name} lies on blank ground, such "
                "as a border without data. See where they fall with `fsdet inspect --out`."
            )
        known, self._known = self._known, set(sources)
        return [source for box, source in sources.items() if box not in known]

    def holds(self, chip: Chip) -> bool:
        """Whether the chip's image is still among the labelled ones."""
        return chip.path in self._scenes

    def has_objects(self, chip: Chip) -> bool:
        """Whether the chip's image has any label of the classes that are taught."""
        return self._scenes[chip.path].has_objects

    def elsewhere(self, count: int) -> list[Chip]:
        """Up to `count` small chips at random places that no other chip shows, of new images."""
        scenes, chips = [s for path, s in self._scenes.items() if path not in self._visited], []
        self._visited = set(self._scenes)
        if not scenes:
            return []
        areas = np.array([scene.size.prod() for scene in scenes], dtype=float)
        for number in self._random.choice(len(scenes), count, p=areas / areas.sum()):
            scene = scenes[number]
            centre = self._random.uniform(0, scene.size)
            if not any(chip.path == scene.path and chip.shows(centre) for chip in self._chips):
                chips.append(self._cut(scene, centre, 1.25 * views.SIDE, BACKGROUND))
                self._label(chips[-1])
        return chips

    def _cut_around(self, boxes: Sequence[Box]) -> None:
        """Give each box a home. The classes take turns, so that a limit spares the rare ones."""
        for chip in self._chips:
            self._settle(chip)
        seen, turns = Counter[int](), {}
        for row in self._random.permutation(len(boxes)):
            seen[boxes[row].label] += 1
            turns[boxes[row]] = boxes[row].label == BACKGROUND, seen[boxes[row].label]
        others = len(set(self._homes.values()) - self.encoded.keys())
        room = {True: _MOST_CHIPS - len(self.encoded), False: _MOST_BACKGROUND_CHIPS - others}
        objects = len(self.objects)
        for box in sorted(turns, key=turns.__getitem__):
            is_object = box.label >= 0
            is_full = room[is_object] <= 0 or (is_object and objects >= _MOST_OBJECTS)
            if box in self._homes or (is_full and (self.objects or turns[box][1] > 1)):
                continue
            (low, high), scene = np.reshape(box.hull, (2, 2)), self._scenes[box.path]
            longest = ((high - low) * self._scale(box.path, max(box.label, 0))).max()
            side = np.clip(1.2 * longest, CHIP_SIDE, _LARGEST_SIDE)
            self._homes[box] = chip = self._cut(scene, (low + high) / 2, side, box.label)
            room[is_object], objects = room[is_object] - 1, objects + self._settle(chip)

    def _scale(self, path: Path, label: int) -> tuple[float, float]:
        """Background is worth seeing at any class's scale."""
        zoom = self._zooms[label if label >= 0 else self._random.integers(len(self._zooms))]
        return scales_for(zoom, path)

    def _cut(self, scene: Scene, centre: np.ndarray, side: float, label: int) -> Chip:
        images, scale = self._cfg.INPUT, self._scale(scene.path, label)
        self._chips.append(scene.cut(centre, side, scale, images.BANDS, images.STRETCH))
        return self._chips[-1]

    def _settle(self, chip: Chip) -> int:
        """Make the chip home to the boxes that it suits. Returns how many objects lie on it."""
        suited = [self._scale(chip.path, n) == chip.scale for n in range(len(self._zooms))]
        shown = self._boxes_on(chip)
        for box, share in shown.items():
            if share > _WHOLE and (box.label < 0 or suited[box.label]):
                self._homes.setdefault(box, chip)
        return sum(box.label >= 0 for box in shown)

    def _boxes_on(self, chip: Chip) -> dict[Box, float]:
        return self._scenes[chip.path].shares_in(chip.window)

    @torch.no_grad()
    def _label(self, chip: Chip) -> None:
        """Give the chip the labels that reach into it. Whole objects get their outlines."""
        earlier, shown = {item.box: item for item in chip.instances}, self._boxes_on(chip)
        at_home = {box for box in shown if box.label >= 0 and self._homes.get(box) is chip}
        if at_home and chip not in self.encoded:
            pixels = torch.from_numpy(chip.pixels)
            self.encoded[chip] = EncodedImage(self._encoder, pixels, embed_whole=True)
        # What the user has deleted must not come back as a pseudo-label.
        chip.instances = [item.ignored() for box, item in earlier.items() if box not in shown]
        bare = []
        for box, share in shown.items():
            item = chip.as_drawn(box)
            is_whole = box in at_home or (share > _NEARLY_WHOLE and chip in self.encoded)
            if box.label < 0:
                chip.instances.append(item)
            elif not is_whole or is_blank(chip, item):
                chip.instances.append(item.ignored())
            elif box in earlier and earlier[box].label >= 0:
                chip.instances.append(earlier[box])
            else:
                bare.append(item)
        for item, iou in outline(self.encoded[chip], bare) if bare else ():
            chip.instances.append(item)
            if item.box in at_home:
                self.recovery[item.box] = iou
