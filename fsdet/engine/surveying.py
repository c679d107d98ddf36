"""The `best` recipe's feed: now and then it surveys a tile, and all its views share the result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict

import torch
from detectron2.config import CfgNode
from torch import Tensor

from fsdet import workers
from fsdet.data.training_set import Sample, TrainingSet
from fsdet.engine.feeding import Feed
from fsdet.engine.self_labelling import guess, to_tile, to_view
from fsdet.geometry.kinds import UPRIGHT
from fsdet.geometry.oriented import fit_to_hulls
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN

_SPREAD = (0.18, 0.18, 0.25, 0.25, 0.25)  # of jitter: in sides, their logarithms and radians
_RANDOM_BOXES = 64
_VOTERS = 4  # views


class Survey(TypedDict):
    """Corners are (N, 4, 2), in the tile's own pixels."""

    step: int
    number: int  # of surveys before it, which picks the views
    proposals: Tensor
    is_labelled: bool  # by the model, in the three below
    sure: Tensor
    classes: Tensor
    doubtful: Tensor


class SurveyFeed(Feed):
    """Proposals are kept between surveys, so most steps do not run the dense RPN.

    Where labels are partial, only what touches one, and random boxes, are background at first.
    Later surveys take the model's sure finds as labels, and leave its doubtful ones out.
    """

    def __init__(
        self,
        cfg: CfgNode,
        data: TrainingSet,
        model: FewShotRCNN,
        source: Callable[[Sample], Example],
    ) -> None:
        self._data, self._model, self._source, self._options = data, model, source, cfg.SURVEY
        self._batch_size = cfg.SOLVER.IMS_PER_BATCH
        self._period = cfg.SURVEY.PERIOD * cfg.SOLVER.MAX_ITER
        self._labelling_from = cfg.SURVEY.LABEL_FROM * cfg.SOLVER.MAX_ITER
        self._surveys: dict[int, Survey] = {}

    def state_dict(self) -> dict[int, Any]:
        return self._surveys

    def load_state_dict(self, state: dict[int, Any]) -> None:
        device = self._model.device
        self._surveys = {
            tile: {k: v.to(device) if isinstance(v, Tensor) else v for k, v in survey.items()}  # type: ignore[misc]
            for tile, survey in state.items()
        }

    @torch.no_grad()
    def batch(self, step: int) -> list[Example]:
        device = self._model.device.type
        precision = torch.autocast(device, torch.bfloat16, torch.is_autocast_enabled(device))
        samples = self._data.draw(step, self._batch_size)
        with torch.autocast(device, enabled=False):  # it would round the corners
            for sample in samples:  # on every worker, so that they all know the same
                if self._is_due(sample.tile, step):
                    self._surveys[sample.tile] = self._survey(sample.tile, step, precision)
            return [self._example(sample, precision) for sample in workers.share(samples)]

    def _is_open(self, tile: int) -> bool:
        return self._options.SELF_LABEL and bool(self._data.tiles[tile].open_classes)

    def _is_due(self, tile: int, step: int) -> bool:
        if (survey := self._surveys.get(tile)) is None:
            return True
        awaits_labels = self._is_open(tile) and survey["step"] < self._labelling_from <= step
        is_bare = len(self._data.views_of(tile)) < len(self._data.views)
        return awaits_labels or step - survey["step"] >= self._period * (2 if is_bare else 1)

    def _survey(self, tile: int, step: int, precision: torch.autocast) -> Survey:
        model, views = self._model, self._data.views_of(tile)
        number = self._surveys[tile]["number"] + 1 if tile in self._surveys else 0

        def seen(turn: int) -> Example:
            with precision:
                example = self._source(Sample(tile, views[(number + turn) % len(views)], 0))
                model.ensure_features([example])
            return example

        first = seen(0)
        with precision:
            proposals = model.proposal_generator.propose(first)
        corners = to_tile(model.kind, proposals, first)
        survey = Survey(
            step=step,
            number=number,
            proposals=corners,
            is_labelled=self._is_open(tile) and step >= self._labelling_from,
            sure=corners[:0],
            classes=first.classes[:0],
            doubtful=corners[:0],
        )
        if survey["is_labelled"]:
            voters = (seen(turn) if turn else first for turn in range(min(_VOTERS, len(views))))
            wanted = first.classes.new_tensor(self._data.tiles[tile].open_classes)
            corners, scores, classes = guess(
                model.roi_heads, first, proposals, voters, wanted, precision
            )
            sure = scores > self._options.SURE
            survey["sure"], survey["classes"] = corners[sure], classes[sure]
            survey["doubtful"] = corners[~sure & (scores > self._options.DOUBTFUL)]
        return survey

    def _example(self, sample: Sample, precision: torch.autocast) -> Example:
        kind, survey = self._model.kind, self._surveys[sample.tile]
        with precision:
            labelled = self._source(sample)
        example = self._with_finds(labelled, survey)
        generator = torch.Generator().manual_seed(sample.seed + 3)
        rois = to_view(kind, survey["proposals"], example)
        if self._is_open(sample.tile) and not survey["is_labelled"]:
            rois = self._surely_known(rois, example, generator)
        assert example.background is not None
        marked = kind.from_polygons(UPRIGHT.to_polygons(example.background))
        jittered = self._jitter(example, len(labelled.boxes), marked, generator)
        rois = kind.clip(torch.cat([rois, jittered]), example.size)
        self._model.roi_heads.set_candidates(example, rois[(kind.sides(rois) > 2).all(dim=1)])
        return example

    def _with_finds(self, example: Example, survey: Survey) -> Example:
        kind = self._model.kind
        if not len(survey["sure"]) + len(survey["doubtful"]):
            return example
        assert example.ignored is not None
        boxes = kind.clip(to_view(kind, survey["sure"], example), example.size)
        large = (kind.sides(boxes) > 2).all(dim=1)
        hull_only = example.hull_only
        if hull_only is not None:
            hull_only = torch.cat([hull_only, large[large]])
        return replace(
            example,
            boxes=torch.cat([example.boxes, boxes[large]]),
            classes=torch.cat([example.classes, survey["classes"][large]]),
            hull_only=hull_only,
            ignored=torch.cat([example.ignored, to_view(UPRIGHT, survey["doubtful"], example)]),
            anchor_matches=None,
        )

    def _surely_known(self, rois: Tensor, example: Example, generator: torch.Generator) -> Tensor:
        """The proposals at a label, and boxes anywhere, which seldom fit an unlabelled object."""
        kind = self._model.kind
        assert example.background is not None
        known = (kind.overlap(example.boxes, rois) > 0.1).any(dim=0)
        known |= (UPRIGHT.share_inside(example.background, kind.hull(rois)) > 0.5).any(dim=0)
        shapes = kind.to_polygons(example.boxes if len(example.boxes) else rois)
        if not len(shapes):
            return rois
        shapes = shapes[torch.arange(_RANDOM_BOXES) % len(shapes)]
        places = torch.rand(_RANDOM_BOXES, 1, 2, generator=generator) * torch.tensor(
            example.size[::-1]
        )
        anywhere = shapes - shapes.mean(dim=1, keepdim=True) + places.to(shapes)
        return torch.cat([rois[known], kind.from_polygons(anywhere)])

    def _jitter(
        self, example: Example, labelled: int, marked: Tensor, generator: torch.Generator
    ) -> Tensor:
        """Boxes around each label, and fewer around each find: a new class has poor proposals."""
        coder, copies = self._model.roi_heads.coder, self._options.JITTER
        counts = torch.full((len(example.boxes),), copies // 4, device=marked.device)
        counts[:labelled] = copies
        boxes = example.boxes.repeat_interleave(counts, dim=0)
        if example.hull_only is not None:
            turned = boxes.clone()
            turned[:, 4] = 180 * torch.rand(len(boxes), generator=generator)
            turned = fit_to_hulls(turned, self._model.kind.hull(boxes))
            boxes = turned.where(example.hull_only.repeat_interleave(counts)[:, None], boxes)
        boxes = torch.cat([boxes, marked.repeat(copies, 1)])
        spread = torch.tensor(_SPREAD[: boxes.shape[1]]) * torch.tensor(coder.weights)
        reach = 0.3 + 1.2 * torch.rand(len(boxes), 1, generator=generator)
        deltas = torch.randn(boxes.shape, generator=generator) * spread * reach
        return coder.apply_deltas(deltas.to(boxes), boxes) if len(boxes) else boxes
