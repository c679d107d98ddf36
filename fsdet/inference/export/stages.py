"""The detector's stages on a `GraphPyramid`, and the whole as one traceable module."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsdet.inference.export.kinds import graph_kind
from fsdet.inference.export.nms import upright_nms
from fsdet.inference.export.parts import COLUMNS
from fsdet.inference.export.pooling import pool
from fsdet.inference.export.pyramid import GraphPyramid, as_rows, gated
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.modeling.roi_heads import FewShotROIHeads
from fsdet.modeling.rpn import SparseRPN


class TileDetector(nn.Module):
    """It takes `model` over, and swaps the steps of its `detect` that cannot be traced."""

    outputs = (*COLUMNS, "features")

    def __init__(self, model: FewShotRCNN, channel_order: str) -> None:
        super().__init__()
        self.model, self._channel_order = model.eval().requires_grad_(False), channel_order
        heads: Sequence[tuple[Any, Any]] = model.heads
        for first, second in heads:
            first.kind = second.kind = graph_kind(model.kind)
            first.propose, second.describe = partial(_propose, first), partial(_describe, second)

    def forward(self, image: Tensor, floor: Tensor) -> tuple[Tensor, ...]:
        """From (height, width, 3) RGB bytes. The last output is the table, for checking."""
        model = self.model
        size = torch.stack([torch.as_tensor(image.size(axis)) for axis in (0, 1)])
        levels = model.backbone(self._normalised(image, size))
        maps = [levels[name] for name in model.levels]
        if model.attention is not None:
            maps = gated(model.attention, maps, model.strides, size)
        pooled = max(second.pooling["levels"] for _, second in model.heads)
        pyramid = GraphPyramid(maps, model.strides, pooled)
        example = Example(size, None, pyramid=pyramid)  # type: ignore[arg-type]
        boxes, scores, classes = model.detect(example, floor)  # type: ignore[arg-type]
        return boxes, model.kind.to_polygons(boxes), scores, classes, pyramid.table

    def _normalised(self, image: Tensor, size: Tensor) -> Tensor:
        """Padded (1, 3, height, width). Whole lines are scaled at once, which vectorises."""
        model, multiple = self.model, self.model.backbone.size_divisibility
        if self._channel_order == "BGR":
            image = image.float() @ torch.eye(3).flip(0)  # reverses the channels
        mean, std = (v.flatten().repeat(image.size(1)) for v in (model.pixel_mean, model.pixel_std))
        lines = (image.flatten(1).float() - mean) / std
        padded = (size + (multiple - 1)) // multiple * multiple
        bottom, right = padded - size
        lines = F.pad(lines, (0, 3 * right, 0, bottom))
        return lines.reshape(1, padded[0], padded[1], 3).permute(0, 3, 1, 2)


def _propose(rpn: SparseRPN, example: Any) -> Tensor:
    """As `SparseRPN.propose`, making only the anchors that it decodes."""
    head, generator, found = rpn.rpn_head, rpn.anchor_generator, []
    most, per_position = rpn.pre_nms_topk[False], rpn.per_position
    pyramid: GraphPyramid = example.pyramid
    for level, (features, cell) in enumerate(
        zip(pyramid.maps, generator.cell_anchors, strict=True)
    ):
        hidden = as_rows(head.conv(features))
        logits = rpn.output(head.objectness_logits, hidden).flatten()
        count: Any = torch.as_tensor(logits.size(0)).clamp(max=most)
        scores, best = logits.topk(count)
        positions, slots = best // per_position, best % per_position
        deltas = rpn.output(head.anchor_deltas, hidden[positions], slots)
        x, y = positions % features.size(3), positions // features.size(3)
        centres = (torch.stack([x, y, x, y], dim=1).float() + generator.offset) * pyramid.strides[
            level
        ]
        found.append((scores, deltas, centres + cell[slots], torch.full_like(best, level)))
    scores, deltas, anchors, levels = (torch.cat(part) for part in zip(*found, strict=True))
    if rpn.across_levels:
        best = scores.argsort(descending=True, stable=True)[:most]
        scores, deltas, anchors, levels = scores[best], deltas[best], anchors[best], 0 * best
    boxes, large = rpn.decode(example, deltas, anchors)
    boxes, scores, levels = boxes[large], scores[large], levels[large]
    wanted = rpn.post_nms_topk[False]
    return boxes[upright_nms(rpn.kind.hull(boxes), scores, levels, rpn.nms_threshold, wanted)]


def _describe(heads: FewShotROIHeads, examples: list[Any], boxes: list[Tensor]) -> Tensor:
    """As `FewShotROIHeads.describe`. One spare box keeps the loops and layers from being empty."""
    rois = F.pad(boxes[0], (0, 0, 0, 1), value=1)
    return heads.box_head(pool(examples[0].pyramid, rois, heads.kind, **heads.pooling))[:-1]
