"""The recipe, from a few boxes to a trained head. `Teacher.teach` names its stages in order."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.adapt.checks import angle_report, is_found, report
from fsdet.adapt.chips import Box, Chip, Instance
from fsdet.adapt.ground import Ground
from fsdet.adapt.labels import unlabelled
from fsdet.adapt.scale import choose_zooms
from fsdet.adapt.training import Targets, targets_for, train
from fsdet.adapt.views import View, anchors_for, draw_view
from fsdet.data.records import Coverage, Dataset
from fsdet.data.selection import class_counts
from fsdet.data.zooms import Zoom
from fsdet.dense.detector import build_head, find_objects
from fsdet.dense.encoder import Encoder
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

OnStep = Callable[[int, int, dict[str, float]], None]  # the step, of how many, and its losses

THRESHOLD = 0.4  # scores estimate a chance, and F1 is best at about half its own value
_GROWTH = (0.6, 4.0)  # the least and most times as many views as for ten boxes
_AGAIN = 0.15  # the share of the steps that teaching again takes
_LEAST_TO_HOLD_OUT, _HELD_OUT_SHARE = 8, 0.3
_PSEUDO_LABELS_A_BOX = 2  # that each round aims to add
_DOUBT = 0.33  # a detection above this share of the bar is at least not background
_VIEWS_AT_ONCE, _FEW_VIEWS = 4, 16


class Taught(NamedTuple):
    entry: dict[str, Any]  # for MODEL.DENSE.HEADS
    weights: dict[str, Tensor]  # the head's
    zooms: dict[str, Zoom]
    thresholds: dict[str, float]
    steps: int
    report: list[str]  # how well it learnt, in plain words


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
        self._ground = Ground(cfg, encoder, self.zooms, self._random)
        self.lessons = 0  # how often it has taught
        self._threshold = cfg.TEST.MIN_SCORE or THRESHOLD
        self._views: list[View] = []
        self._features: list[Sequence[Tensor]] = []

    def teach(self, dataset: Dataset, on_step: OnStep = lambda *_: None) -> Taught:
        """Teach from a dataset whose records have their images' true sizes.

        A later call takes all of the labels again, and goes on from this one's head.
        """
        cfg, ground, is_first = self.cfg, self._ground, not self.lessons
        new = ground.update(dataset)
        self._drop_stale_views()
        self._note_sizes()

        growth = float(np.clip(math.sqrt(len(ground.objects) / 10), *_GROWTH))
        count = round(cfg.RECIPE.VIEWS * growth)
        anchors = anchors_for(new, count if is_first else min(count, 2 * len(new)), self._random)
        elsewhere = ground.elsewhere(count // 3 if is_first else _FEW_VIEWS)
        self._add_views([*anchors, *((chip, None) for chip in elsewhere)])

        steps = cfg.SOLVER.MAX_ITER
        if "MAX_ITER" not in cfg.SOLVER.SCALE.KEEP:
            steps = math.ceil(steps * (max(1, growth) if is_first else _AGAIN))
        rounds = 0 if dataset.coverage == "complete" else cfg.RECIPE.ROUNDS
        stages, held_out = (1 + max(1, rounds), self._hold_out()) if is_first else (1, [])
        done, unseen = 0, []
        for stage in range(stages):
            if rounds and (stage or not is_first):
                self._pseudo_label(stage if is_first else rounds)
            hidden = held_out if stage == 0 else []
            ignored = set(hidden)
            targets = [self._targets(view, dataset.coverage, ignored) for view in self._views]
            length = steps * (stage + 1) // stages - done
            for losses in train(self.head, self._features, targets, length, cfg, self._generator):
                on_step(done, steps, losses)
                done += 1
            unseen += self._found(hidden)

        self.lessons += 1
        by_name, given = class_counts(dataset), list(ground.objects)
        counts = [by_name[name] for name in self.classes]
        lines = report(self.classes, counts, given, self._found(given), held_out, unseen)
        if self.head.oriented:
            lines += angle_report(list(ground.objects.values()))
        return Taught(
            entry=self._entry | {"CLASS_COUNTS": counts, "NOVEL_CLASSES": self.classes},
            weights={name: value.clone() for name, value in self.head.state_dict().items()},
            zooms=self.zooms,
            thresholds=dict.fromkeys(self.classes, self._threshold),
            steps=steps,
            report=lines,
        )

    def _boxes_of(self, label: int) -> list[Box]:
        return [box for box in self._ground.objects if box.label == label]

    def _drop_stale_views(self) -> None:
        rows = [row for row, view in enumerate(self._views) if self._ground.holds(view.chip)]
        self._views = [self._views[row] for row in rows]
        self._features = [self._features[row] for row in rows]

    def _note_sizes(self) -> None:
        for label in range(len(self.classes)):
            boxes = self._boxes_of(label)
            hulls = torch.tensor(np.array([self._ground.objects[box][1].hull for box in boxes]))
            recovery = float(np.mean([self._ground.recovery[box] for box in boxes]))
            self.head.note_examples(label, hulls, recovery)

    @torch.no_grad()
    def _add_views(self, wanted: Sequence[tuple[Chip, Instance | None]]) -> None:
        sources, recipe = list(self._ground.objects.values()), self.cfg.RECIPE
        with progress_bar(total=len(wanted), desc="Encoding", unit="view") as bar:
            for start in range(0, len(wanted), _VIEWS_AT_ONCE):
                batch = wanted[start : start + _VIEWS_AT_ONCE]
                drawn = [draw_view(*one, sources, recipe, self._random) for one in batch]
                pixels = torch.from_numpy(np.stack([pixels for _, pixels in drawn]))
                self._views += [view for view, _ in drawn]
                self._features += zip(*self.encoder(self.encoder.prepare(pixels)), strict=True)
                bar.update(len(drawn))

    def _hold_out(self) -> list[Box]:
        """Boxes that the first stage does without, so that it can be tested on them."""
        held_out = []
        for boxes in map(self._boxes_of, range(len(self.classes))):
            if len(boxes) >= _LEAST_TO_HOLD_OUT:
                rows = self._random.permutation(len(boxes))[: round(_HELD_OUT_SHARE * len(boxes))]
                held_out += [boxes[row] for row in rows]
        return held_out

    def _pseudo_label(self, number: int) -> None:
        """Round `number`, from 1. A head that is sure of little gets a lower bar, to grow from."""
        ground, (least, most) = self._ground, self.cfg.RECIPE.PSEUDO_LABEL_SCORES
        found = {
            chip: unlabelled(find_objects(self.head, image, least * _DOUBT), chip.instances)
            for chip, image in ground.encoded.items()
        }
        bars = []
        for label in range(len(self.classes)):
            scores = sorted(s for own in found.values() for i, s in own if i.label == label)
            wanted = _PSEUDO_LABELS_A_BOX * number * len(self._boxes_of(label))
            bars.append(np.clip(scores[-wanted] if len(scores) >= wanted else 0, least, most))
        for chip, own in found.items():
            chip.pseudo_labels = [
                item if score >= bars[item.label] else item.ignored()
                for item, score in own
                if score > _DOUBT * bars[item.label]
            ]

    def _targets(self, view: View, coverage: Coverage, hidden: Collection[Box]) -> Targets:
        recipe, ground = self.cfg.RECIPE, self._ground
        # A pasted object's label may have been deleted since.
        gone = {item.box for item in view.pasted if item.box not in ground.objects}
        shown = [i.ignored() if i.box in hidden or i.box in gone else i for i in view.instances()]
        # Drawn from complete labels, an image without a shot of these classes seldom has any.
        is_bare = coverage == "shots" and not ground.has_objects(view.chip)
        is_searched = is_bare or view.chip.pseudo_labels is not None
        weight = recipe.SEARCHED_WEIGHT if is_searched else recipe.UNLABELLED_WEIGHT
        return targets_for(shown, len(self.classes), 1 if coverage == "complete" else weight)

    def _found(self, boxes: Sequence[Box]) -> list[Box]:
        """Those of the given boxes that the head now finds."""
        ground, oriented = self._ground, self.head.oriented
        chips = {ground.objects[box][0] for box in boxes}
        found = {
            chip: find_objects(self.head, ground.encoded[chip], self._threshold) for chip in chips
        }
        pairs = zip(boxes, map(ground.objects.__getitem__, boxes), strict=True)
        return [box for box, (chip, item) in pairs if is_found(item, found[chip], oriented)]
