"""The recipe, from a few boxes to a trained head. `Teacher.teach` names its stages in order."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.adapt import chips as chipping
from fsdet.adapt import views as viewing
from fsdet.adapt.checks import check_labels, is_blank, report, score_of
from fsdet.adapt.chips import BACKGROUND, IGNORED, Box, Chip, Instance
from fsdet.adapt.labels import outline, pseudo_labels
from fsdet.adapt.scale import choose_zooms
from fsdet.adapt.training import Targets, targets_for, train
from fsdet.adapt.views import Source, View
from fsdet.data.records import Dataset, Record
from fsdet.data.sources import Window
from fsdet.data.zooms import Zoom, scales_for
from fsdet.dense.detector import EncodedImage, Objects, build_head, find_objects
from fsdet.dense.encoder import Encoder
from fsdet.errors import UserError
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

OnStep = Callable[[int, int, dict[str, float]], None]  # the step, of how many, and its losses

THRESHOLD = 0.3
_MOST_GROWTH = 6.0  # of the views and steps, however many boxes there are
_MOST_CHIPS = 96
_LEAST_TO_HOLD_OUT, _HELD_OUT_SHARE = 8, 0.3
_SIZE_RANGE = 3.0  # a detection may be this many times longer or shorter than any given box


class Taught(NamedTuple):
    entry: dict[str, Any]  # for MODEL.DENSE.HEADS
    weights: dict[str, Tensor]  # the head's
    zooms: dict[str, Zoom]
    thresholds: dict[str, float]
    steps: int
    report: list[str]  # how well it learnt, in plain words


def teach(
    cfg: CfgNode,
    encoder: Encoder,
    dataset: Dataset,
    classes: Sequence[str],
    scale: float | None = None,
    on_step: OnStep = lambda *_: None,
) -> Taught:
    """A head for `classes`, from a dataset whose records have their images' true sizes."""
    return Teacher(cfg, encoder, dataset, classes, scale).teach(dataset, on_step)


class Teacher:
    """It keeps the head and the features, so that teaching again from changed labels is quick."""

    def __init__(
        self,
        cfg: CfgNode,
        encoder: Encoder,
        dataset: Dataset,
        classes: Sequence[str],
        scale: float | None = None,
    ) -> None:
        """`dataset` decides each class's scale, unless `scale` gives one for all."""
        check_labels(dataset, classes)
        self.cfg, self.encoder, self.classes = cfg, encoder, list(classes)
        self.zooms = choose_zooms(dataset, classes, cfg.RECIPE.OBJECT_SIZE, scale)
        for name, zoom in self.zooms.items():
            ground = f", or {zoom.metres:.3g} m a pixel" if zoom.metres else ""
            log.info("Scale for %s: %.3g%s", name, zoom.scale, ground)
        self._entry = {"CLASS_NAMES": self.classes, "WIDTH": cfg.RECIPE.WIDTH}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(cfg.SEED)
            self.head = build_head(encoder, self._entry, cfg.MODEL.BOXES).to(encoder.device)
        self._random = np.random.default_rng(cfg.SEED)
        self._generator = torch.Generator().manual_seed(cfg.SEED)
        self._ground = Ground(cfg, encoder, self.classes, self.zooms, self._random)
        self._views: list[View] = []
        self._features: list[Sequence[Tensor]] = []

    def teach(self, dataset: Dataset, on_step: OnStep = lambda *_: None) -> Taught:
        """Teach from all of `dataset`'s labels. A later call goes on from this one's head."""
        ground, is_first = self._ground, not self._views
        new = ground.update(dataset)
        growth = min(_MOST_GROWTH, max(0.75, math.sqrt(len(ground.objects) / 10)))
        self._add_views(new, round(self.cfg.RECIPE.VIEWS * growth), is_first)
        self._note_sizes()

        rounds = 0 if dataset.coverage == "complete" else self.cfg.RECIPE.ROUNDS
        steps = self.cfg.SOLVER.MAX_ITER
        if "MAX_ITER" not in self.cfg.SOLVER.SCALE.KEEP:
            steps = round(steps * max(1, growth) * (1 if is_first else 0.25))
        held_out = self._hold_out() if is_first else set()
        stages = (1 + max(1, rounds)) if is_first else 1
        done, unseen = 0, []
        for stage in range(stages):
            if rounds and (stage or not is_first):
                self._pseudo_label()
            hidden = held_out if stage == 0 else set()
            targets = [self._targets(view, dataset, hidden) for view in self._views]
            length = steps * (stage + 1) // stages - done
            for losses in train(
                self.head, self._features, targets, length, self.cfg, self._generator
            ):
                on_step(done, steps, losses)
                done += 1
            unseen += self._found(hidden)

        given = list(ground.objects)
        return Taught(
            entry=self._entry | {"CLASS_COUNTS": ground.counts, "NOVEL_CLASSES": self.classes},
            weights={name: value.clone() for name, value in self.head.state_dict().items()},
            zooms=self.zooms,
            thresholds=dict.fromkeys(self.classes, THRESHOLD),
            steps=steps,
            report=report(self.classes, given, self._found(given), held_out, unseen),
        )

    def _add_views(self, new: Sequence[Source], count: int, is_first: bool) -> None:
        """Views of the `new` labels, each class alike, and at first of other ground too."""
        ground, recipe, random = self._ground, self.cfg.RECIPE, self._random
        by_label: dict[int, list[Source]] = {}
        for number in random.permutation(len(new)):
            by_label.setdefault(new[number][1].label, []).append(new[number])
        negatives = by_label.pop(BACKGROUND, [])[: count // 2]
        turns = (
            source for row in zip(*map(cycle, by_label.values()), strict=False) for source in row
        )
        anchored = count if is_first else min(count, 2 * sum(map(len, by_label.values())))
        wanted: list[tuple[Chip, Instance | None]] = [*islice(turns, anchored), *negatives]
        if is_first:
            for number in range(0, anchored, 5):  # a fifth show other parts of the same chips
                wanted[number] = wanted[number][0], None
            wanted += [(chip, None) for chip in ground.elsewhere(count // 3)]
        sources = list(ground.objects.values())
        bar = progress_bar(total=len(wanted), desc="Encoding", unit="view")
        with bar, torch.no_grad():
            for start in range(0, len(wanted), 4):
                drawn = [
                    viewing.draw_view(chip, anchor, sources, recipe, random)
                    for chip, anchor in wanted[start : start + 4]
                ]
                pixels = torch.from_numpy(np.stack([pixels for _, pixels in drawn]))
                self._views += [view for view, _ in drawn]
                self._features += zip(*self.encoder(self.encoder.prepare(pixels)), strict=True)
                bar.update(len(drawn))

    def _note_sizes(self) -> None:
        """Tell the head how large each class's objects are, and how well SAM does on them."""
        for label in range(len(self.classes)):
            boxes = [box for box in self._ground.objects if box.label == label]
            hulls = np.array([self._ground.objects[box][1].hull for box in boxes])
            sides = hulls[:, 2:] - hulls[:, :2]
            logs, lengths = np.log(sides).mean(axis=1), sides.max(axis=1)
            # Few boxes say little about the spread, so it starts from a usual one.
            spread = math.sqrt((np.square(logs - logs.mean()).sum() + 0.3**2) / len(logs))
            self.head.ranking.sizes[label] = torch.tensor([logs.mean(), spread])
            self.head.ranking.recovery[label] = np.mean([self._ground.recovery[b] for b in boxes])
            limits = [lengths.min() / _SIZE_RANGE**1.5, lengths.max() * _SIZE_RANGE]
            self.head.lengths[label] = torch.tensor(limits)

    def _hold_out(self) -> set[Box]:
        """Boxes that the first stage does without, so that it can be tested on them."""
        held_out = set()
        for label in range(len(self.classes)):
            boxes = [box for box in self._ground.objects if box.label == label]
            if len(boxes) >= _LEAST_TO_HOLD_OUT:
                rows = self._random.permutation(len(boxes))[: round(_HELD_OUT_SHARE * len(boxes))]
                held_out |= {boxes[row] for row in rows}
        return held_out

    def _search(self, chip: Chip, floor: float) -> Objects:
        return find_objects(self.head, self._ground.images[chip], floor)

    def _pseudo_label(self) -> None:
        recipe = self.cfg.RECIPE
        for chip in self._ground.images:
            found = self._search(chip, recipe.IGNORE_SCORE)
            chip.pseudo_labels = pseudo_labels(found, chip.instances, recipe.PSEUDO_LABEL_SCORE)

    def _targets(self, view: View, dataset: Dataset, hidden: Collection[Box]) -> Targets:
        chip, recipe = view.chip, self.cfg.RECIPE
        covers = [item.hull for item in view.pasted]
        own = [item.moved(view.affine) for item in (*chip.instances, *(chip.pseudo_labels or ()))]
        shown = [i if viewing.is_clear(i.hull, covers, 0.3) else _ignored(i) for i in own]
        shown += [i if i.box in self._ground.objects else _ignored(i) for i in view.pasted]
        shown = [_ignored(item) if item.box in hidden else item for item in shown]
        if dataset.coverage == "complete":
            weight = 1.0
        elif chip.pseudo_labels is not None or (
            # Drawn from complete labels, an image without a shot of these classes seldom has any.
            dataset.coverage == "shots" and chip.path not in self._ground.taught_on
        ):
            weight = recipe.SEARCHED_WEIGHT
        else:
            weight = recipe.UNLABELLED_WEIGHT
        return targets_for(shown, len(self.classes), weight)

    def _found(self, boxes: Collection[Box]) -> list[Box]:
        """Those of the given boxes that the head now finds."""
        sources = [self._ground.objects[box] for box in boxes]
        found = {chip: self._search(chip, THRESHOLD) for chip in {chip for chip, _ in sources}}
        pairs = zip(boxes, sources, strict=True)
        return [box for box, (chip, item) in pairs if score_of(item, found[chip])]


def _ignored(item: Instance) -> Instance:
    return item._replace(label=IGNORED)


class Ground:
    """The chips that have been cut so far, and the labels on them."""

    def __init__(
        self,
        cfg: CfgNode,
        encoder: Encoder,
        classes: Sequence[str],
        zooms: dict[str, Zoom],
        random: np.random.Generator,
    ) -> None:
        self._cfg, self._encoder, self._random = cfg, encoder, random
        self._classes, self._zooms = classes, [zooms[name] for name in classes]
        self._chips: list[Chip] = []
        self._outlined: dict[tuple[Chip, Box], Instance] = {}
        self._records: dict[Path, Record] = {}
        self._boxes: dict[Path, list[Box]] = {}
        self._homes: dict[Box, Chip] = {}  # the chip that shows each box whole, at its own scale
        self.images: dict[Chip, EncodedImage] = {}  # of the chips that were cut around objects
        self.objects: dict[Box, Source] = {}
        self.recovery: dict[Box, float] = {}  # as `outline` gives it
        self.counts: list[int] = []
        self.taught_on: set[Path] = set()

    def update(self, dataset: Dataset) -> list[Source]:
        """Take `dataset`'s labels in place of any earlier ones, and return those that are new."""
        oriented = self._cfg.MODEL.BOXES == "oriented"
        self._records = {Path(record["file_name"]): record for record in dataset.records}
        self._boxes = {
            path: chipping.boxes_of(record, self._classes, oriented)
            for path, record in self._records.items()
        }
        boxes = [box for own in self._boxes.values() for box in own]
        self.taught_on = {box.path for box in boxes if box.label >= 0}
        self.counts = [sum(box.label == n for box in boxes) for n in range(len(self._classes))]
        new = [box for box in boxes if box.label != IGNORED and box not in self._homes]
        self._find_homes(new)
        for chip in progress_bar(self._chips, desc="Outlining", unit="chip"):
            self._label(chip)

        sources = {
            item.box: (chip, item)
            for chip in self._chips
            for item in chip.instances
            if item.box and self._homes.get(item.box) is chip
        }
        self.objects = {box: source for box, source in sources.items() if source[1].label >= 0}
        for label, name in enumerate(self._classes):
            if not any(box.label == label for box in self.objects):
                raise UserError(
                    f"{dataset.source}: every box of {name} lies on blank ground, such as a border "
                    "without data. See where they fall with `fsdet inspect --out`."
                )
        return [sources[box] for box in new if box in sources and sources[box][1].label != IGNORED]

    def elsewhere(self, count: int) -> list[Chip]:
        """Up to `count` small chips at random places that no other chip shows."""
        paths = list(self._records)
        areas = np.array([self._records[p]["width"] * self._records[p]["height"] for p in paths])
        chips = []
        for number in self._random.choice(len(paths), count, p=areas / areas.sum()):
            path, record = paths[number], self._records[paths[number]]
            scale = scales_for(self._zooms[self._random.integers(len(self._zooms))], path)
            centre = self._random.uniform(0, (record["width"], record["height"]))
            spot = Box(path, BACKGROUND, (*centre - 0.5, *centre + 0.5), ())
            if not self._home_of(spot, scale):
                window = chipping.window_around(centre, 1.25 * viewing.SIDE, record, scale)
                chips.append(chip := self._cut(path, window, scale))
                self._label(chip)
        return chips

    def _find_homes(self, boxes: Sequence[Box]) -> None:
        """Cut chips until each box lies whole in one, or there are as many as time allows."""
        order = [boxes[row] for row in self._random.permutation(len(boxes))]
        ranks: dict[int, int] = {}

        def turn(box: Box) -> tuple[bool, int]:  # objects first, and the classes in turns
            ranks[box.label] = ranks.get(box.label, 0) + 1
            return box.label == BACKGROUND, ranks[box.label]

        cut = {True: 0, False: 0}
        for box in sorted(order, key=turn):
            is_object = box.label >= 0
            label = box.label if is_object else self._random.integers(len(self._zooms))
            scale = scales_for(self._zooms[label], box.path)
            if not (chip := self._home_of(box, scale)):
                if cut[is_object] >= _MOST_CHIPS:
                    continue
                cut[is_object] += 1
                low, high = np.reshape(box.hull, (2, 2))
                side = float(np.clip(1.2 * ((high - low) * scale).max(), chipping.SIDE, 2048))
                window = chipping.window_around(
                    (low + high) / 2, side, self._records[box.path], scale
                )
                chip = self._cut(box.path, window, scale)
            self._homes[box] = chip
            if is_object and chip not in self.images:
                with torch.no_grad():
                    pixels = torch.from_numpy(chip.pixels)
                    self.images[chip] = EncodedImage(self._encoder, pixels, embed_whole=True)

    def _home_of(self, box: Box, scale: tuple[float, float]) -> Chip | None:
        record = self._records[box.path]
        for chip in self._chips:
            is_alike = chip.path == box.path and chip.scale == scale
            if is_alike and chipping.share_inside([box], chip.window, record)[0] > 0.999:
                return chip
        return None

    def _cut(self, path: Path, window: Window, scale: tuple[float, float]) -> Chip:
        images = self._cfg.INPUT
        (chip,) = chipping.read_chips(path, [window], scale, images.BANDS, images.STRETCH)
        self._chips.append(chip)
        return chip

    def _label(self, chip: Chip) -> None:
        """Give the chip the labels that reach into it. Whole objects get their outlines."""
        boxes = self._boxes.get(chip.path, [])
        shares = chipping.share_inside(boxes, chip.window, self._records[chip.path])
        chip.instances, wanted = [], []
        for box, share in zip(boxes, shares, strict=True):
            if share <= 0:
                continue
            item = chip.as_drawn(box)
            if box.label < 0:
                chip.instances.append(item)
            elif (chip, box) in self._outlined:
                chip.instances.append(self._outlined[chip, box])
            elif (
                chip not in self.images
                or (share < 0.9 and self._homes.get(box) is not chip)
                or is_blank(chip, item)
            ):
                chip.instances.append(_ignored(item))
            else:
                wanted.append(item)
        if wanted:
            with torch.no_grad():
                outlined, recovery = outline(self.images[chip], wanted)
            for item, iou in zip(outlined, recovery, strict=True):
                assert item.box is not None
                self._outlined[chip, item.box], self.recovery[item.box] = item, iou
            chip.instances += outlined
