"""A region proposal network whose loss visits only the anchors that it samples."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY, build_anchor_generator
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.proposal_generator import StandardRPNHead
from torch import Tensor, nn

from fsdet.geometry.kinds import BOX_KINDS, UPRIGHT, BoxKind, Coder
from fsdet.geometry.oriented import confine
from fsdet.geometry.pyramid import Pyramid
from fsdet.geometry.suppression import best_survivors
from fsdet.modeling.example import Example
from fsdet.modeling.kernels import FusedConv
from fsdet.modeling.matching import NEUTRAL, match, of_matches, spare_ignored
from fsdet.modeling.products import linear
from fsdet.modeling.sampling import sample
from fsdet.replay.fixed import hold, needed, shapes_are_fixed, side_by_side

_SIZES_KEPT = 8


@PROPOSAL_GENERATOR_REGISTRY.register()
class SparseRPN(nn.Module):
    """Detectron2's RPN in weights, loss and proposals, over upright anchors.

    With oriented boxes it is Oriented R-CNN's: it regresses six midpoint offsets, and
    matches and suppresses on hulls.
    """

    @configurable
    def __init__(
        self,
        *,
        channels: int,
        anchor_generator: DefaultAnchorGenerator,
        kind: BoxKind,
        coder: Coder,
        iou_thresholds: tuple[float, float],
        samples: int,
        positive_share: float,
        smooth_l1_beta: float,
        loss_weights: tuple[float, float],
        pre_nms_topk: dict[bool, int],
        post_nms_topk: dict[bool, int],
        nms_threshold: float,
        min_size: float,
        across_levels: bool = False,
    ) -> None:
        """`loss_weights` is for objectness and boxes; the top-k counts are keyed by `training`."""
        super().__init__()
        self.anchor_generator = anchor_generator
        self.per_position: int = self.anchor_generator.num_anchors[0]
        self.rpn_head = StandardRPNHead(
            in_channels=channels, num_anchors=self.per_position, box_dim=len(coder.weights)
        )
        self.kind, self.coder = kind, coder
        self.iou_thresholds = iou_thresholds
        self.samples, self.positive_share = samples, positive_share
        self.smooth_l1_beta, self.loss_weights = smooth_l1_beta, loss_weights
        self.pre_nms_topk, self.post_nms_topk = pre_nms_topk, post_nms_topk
        self.nms_threshold, self.min_size = nms_threshold, min_size
        self.across_levels = across_levels
        self._hidden = FusedConv(self.rpn_head.conv, relu=True).forward  # not a second owner
        self._anchors: dict[Any, Tensor] = {}  # for the latest few sizes of image

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        rpn, kind = cfg.MODEL.RPN, BOX_KINDS[cfg.MODEL.BOXES]
        levels = [input_shape[name] for name in rpn.IN_FEATURES]
        return {
            "channels": levels[0].channels,
            "anchor_generator": build_anchor_generator(cfg, levels),
            "kind": kind,
            "coder": kind.proposal_coder(tuple(rpn.BBOX_REG_WEIGHTS)),
            "iou_thresholds": tuple(rpn.IOU_THRESHOLDS),
            "samples": rpn.BATCH_SIZE_PER_IMAGE,
            "positive_share": rpn.POSITIVE_FRACTION,
            "smooth_l1_beta": rpn.SMOOTH_L1_BETA,
            "loss_weights": (rpn.LOSS_WEIGHT, rpn.LOSS_WEIGHT * rpn.BBOX_REG_LOSS_WEIGHT),
            "pre_nms_topk": {True: rpn.PRE_NMS_TOPK_TRAIN, False: rpn.PRE_NMS_TOPK_TEST},
            "post_nms_topk": {True: rpn.POST_NMS_TOPK_TRAIN, False: rpn.POST_NMS_TOPK_TEST},
            "nms_threshold": rpn.NMS_THRESH,
            "min_size": cfg.MODEL.PROPOSAL_GENERATOR.MIN_SIZE,
            "across_levels": rpn.ACROSS_LEVELS,
        }

    def anchors(self, pyramid: Pyramid) -> Tensor:
        """(positions * anchors a position, 4), in the order of the pyramid's table."""
        key = pyramid.shapes, pyramid.table.device
        if key not in self._anchors:
            if len(self._anchors) >= _SIZES_KEPT:
                del self._anchors[next(iter(self._anchors))]
            levels = zip(pyramid.shapes, self.anchor_generator.cell_anchors, strict=True)
            self._anchors[key] = torch.cat(
                [self._level_anchors(level, *parts) for level, parts in enumerate(levels)]
            )
        return hold(self._anchors[key])

    def _level_anchors(self, level: int, shape: tuple[int, int], cell: Tensor) -> Tensor:
        """What the generator's own `forward` gives, which calls `meshgrid` in a way that warns."""
        generator = self.anchor_generator
        places = torch.cartesian_prod(*(torch.arange(side, device=cell.device) for side in shape))
        centres = (places.flip(1) + generator.offset) * generator.strides[level]
        return (centres.repeat(1, 2)[:, None] + cell).flatten(0, 1)

    def match_anchors(self, example: Example) -> Tensor:
        anchors, hulls = self.anchors(example.features), self.kind.hull(example.boxes)
        matches = match(hulls, anchors, UPRIGHT.overlap, self.iou_thresholds, rescue=True)
        return spare_ignored(matches, anchors, example.ignored)

    def losses(self, examples: list[Example]) -> dict[str, Tensor]:
        """The dense head's loss and gradient, from the 3 x 3 patches under the sampled anchors."""
        drawn = side_by_side(self._sample, examples, examples[0].boxes.device)
        patches, slots, matches, targets = map(torch.cat, zip(*drawn, strict=True))
        head = self.rpn_head
        weight = head.conv.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = linear(patches, weight, head.conv.bias).relu()
        logits = self.output(head.objectness_logits, hidden, slots)[:, 0]
        deltas = self.output(head.anchor_deltas, hidden, slots)
        objectness = F.binary_cross_entropy_with_logits(
            logits, (matches >= 0).float(), (matches != NEUTRAL).float(), reduction="sum"
        )
        targets = targets.where(~targets.isinf(), deltas.detach())
        location = F.smooth_l1_loss(deltas, targets, beta=self.smooth_l1_beta, reduction="sum")
        count = self.samples * len(examples)
        return {
            "loss_rpn_cls": objectness * (self.loss_weights[0] / count),
            "loss_rpn_loc": location * (self.loss_weights[1] / count),
        }

    def _sample(self, example: Example) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Sampled anchors' patches, slots in a position, matches and targets (or infinity)."""
        matches = example.anchor_matches
        matches = self.match_anchors(example) if matches is None else matches
        drawn, matches = sample(matches, self.samples, self.positive_share, example.seed)
        anchors = self.anchors(example.features)[drawn]
        targets = self.coder.get_deltas(anchors, of_matches(example.boxes, matches))
        targets.masked_fill_(matches[:, None] < 0, torch.inf)
        if example.hull_only is not None:  # the deltas after the hull's four have no target
            targets[:, 4:].masked_fill_(of_matches(example.hull_only, matches)[:, None], torch.inf)
        patches = example.features.patches(drawn // self.per_position)
        return patches, drawn % self.per_position, matches, targets

    def output(self, conv: nn.Conv2d, hidden: Tensor, slots: Tensor | None = None) -> Tensor:
        """A 1 x 1 layer on (N, channels), as (N, anchors, outputs), or for each row's own slot."""
        with torch.autocast(hidden.device.type, enabled=False):  # bf16 scores would tie
            values = F.linear(hidden.float(), conv.weight.flatten(1), conv.bias)
        values = values.unflatten(1, (self.per_position, -1))
        return values if slots is None else values.take_along_dim(slots[:, None, None], 1)[:, 0]

    @torch.no_grad()
    def propose(self, example: Example) -> Tensor:
        """(proposals, B) boxes by falling objectness. Only each level's best are decoded."""
        pyramid, head = example.features, self.rpn_head
        found = []
        for level, start in enumerate(pyramid.starts[:-1]):
            hidden = self._hidden(pyramid.level(level)).permute(0, 2, 3, 1).flatten(0, 2)
            logits = self.output(head.objectness_logits, hidden).flatten()
            scores, best = logits.topk(min(len(logits), self.pre_nms_topk[self.training]))
            rows = hidden.index_select(0, best // self.per_position)
            deltas = self.output(head.anchor_deltas, rows, best % self.per_position)
            found.append((scores, deltas, best + start * self.per_position))
        scores, deltas, places = map(torch.cat, zip(*found, strict=True))
        if not (shapes_are_fixed() or (scores.sum() + deltas.sum()).isfinite()):
            raise FloatingPointError("the region proposals are not finite")
        counts = [len(level[0]) for level in found]
        if self.across_levels:
            best = scores.argsort(descending=True, stable=True)[: self.pre_nms_topk[self.training]]
            scores, deltas, places, counts = scores[best], deltas[best], places[best], [len(best)]
        boxes, large = self.decode(example, deltas, self.anchors(pyramid)[places])
        hulls, most = self.kind.hull(boxes).where(large[:, None], 0), self.post_nms_topk
        best, real = best_survivors(hulls, scores, counts, self.nms_threshold, most[self.training])
        return boxes[best].where(real[:, None], 0)[needed(real)]

    def decode(self, example: Example, deltas: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, B) boxes that `deltas` make of `anchors`, and which are large enough to keep."""
        boxes = self.kind.clip(self.coder.apply_deltas(deltas, anchors), example.size)
        if self.across_levels and boxes.shape[1] == 5:
            boxes = confine(boxes, example.size)
        return boxes, (self.kind.sides(boxes) > self.min_size).all(dim=1)
