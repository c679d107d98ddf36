"""The two-stage detector that TFA, HALD-FSOD and FGO²D share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.modeling import (
    META_ARCH_REGISTRY,
    Backbone,
    build_backbone,
    build_proposal_generator,
    build_roi_heads,
)
from detectron2.structures import Instances
from torch import Tensor, nn

from fsdet.config.heads import added_configs, answered_classes
from fsdet.geometry.pyramid import Pyramid
from fsdet.modeling.added_heads import AddedHead
from fsdet.modeling.backbones.folding import fold_frozen_norms
from fsdet.modeling.example import Example
from fsdet.modeling.fgo2d.rgam import HybridAttention
from fsdet.modeling.hald.half import rate_multipliers
from fsdet.modeling.roi_heads import FewShotROIHeads
from fsdet.modeling.rpn import SparseRPN
from fsdet.replay.fixed import side_by_side


@META_ARCH_REGISTRY.register()
class FewShotRCNN(nn.Module):
    """Faster R-CNN with Detectron2's inputs, outputs and state dict, whose parts can be frozen.

    Besides "image" and "instances", a training input may hold the optional labels of an `Example`,
    such as "ignored" and "seed". An `Example` from a cache can take its place.
    """

    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: Backbone,
        attention: HybridAttention | None,
        proposal_generator: SparseRPN,
        roi_heads: FewShotROIHeads,
        added_heads: Sequence[AddedHead],
        answers: Sequence[list[int]],
        levels: Sequence[str],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        frozen: set[str],
    ) -> None:
        """`levels` names the backbone's outputs, finest first; `frozen` names `parts`.

        `added_heads` only predict. `answers` is `answered_classes`.
        """
        super().__init__()
        self.backbone, self.attention = backbone, attention
        self.proposal_generator, self.roi_heads = proposal_generator, roi_heads
        self.added_heads = nn.ModuleList(added_heads).requires_grad_(False)
        for (_, second_stage), places in zip(self.heads, answers, strict=True):
            second_stage.answers[: len(places)] = torch.tensor(places)
        self.kind, self.levels, self.frozen = roi_heads.kind, levels, frozen
        self.strides = tuple(backbone.output_shape()[level].stride for level in levels)
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(-1, 1, 1), False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(-1, 1, 1), False)
        fold_frozen_norms(backbone)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for part in frozen:
            self.parts[part].requires_grad_(False)
        self.train()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone, levels, rgam = build_backbone(cfg), cfg.MODEL.RPN.IN_FEATURES, cfg.MODEL.RGAM
        energy = rgam.ENERGY if rgam.POOLING == "relevance" else None
        attention = HybridAttention(len(levels), rgam.GRID, rgam.KERNEL, energy)
        return {
            "backbone": backbone,
            "attention": attention if rgam.ENABLED else None,
            "proposal_generator": build_proposal_generator(cfg, backbone.output_shape()),
            "roi_heads": build_roi_heads(cfg, backbone.output_shape()),
            "added_heads": [
                AddedHead(head, backbone.output_shape()) for head in added_configs(cfg)
            ],
            "answers": answered_classes(cfg),
            "levels": levels,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "frozen": {part for part, rate in rate_multipliers(cfg).items() if rate == 0},
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def heads(self) -> list[tuple[SparseRPN, FewShotROIHeads]]:
        """The model's own two stages, then those of each added head."""
        owners: list[Any] = [self, *self.added_heads]
        return [(owner.proposal_generator, owner.roi_heads) for owner in owners]

    @property
    def parts(self) -> dict[str, nn.Module]:
        """The groups that HALF gives a rate each. Together they hold all that can train."""
        heads = self.roi_heads
        return {
            "backbone": nn.ModuleList(filter(None, [self.backbone, self.attention])),
            "rpn": self.proposal_generator,
            "box_head": heads.box_head,
            "predictor": nn.ModuleList([heads.box_predictor, heads.classifier]),
        }

    def train(self, mode: bool = True) -> "FewShotRCNN":
        super().train(mode)
        # What is cached must be constant: no dropout, and no running statistics.
        for part in self.frozen & {"backbone", "box_head"}:
            self.parts[part].eval()
        return self

    def forward(self, inputs: Sequence[dict[str, Any] | Example]) -> Any:
        """Named losses in training; otherwise an {"instances": ...} for each input."""
        if not self.training:
            return [{"instances": self._detect(one)} for one in inputs if isinstance(one, dict)]
        examples = self.examples(inputs)
        self.ensure_features(examples)
        side_by_side(self._ensure_candidates, examples, self.device)
        losses = self.roi_heads.losses(examples)
        if not {"backbone", "rpn"} <= self.frozen:
            losses |= self.proposal_generator.losses(examples)
        return losses

    def examples(self, inputs: Sequence[dict[str, Any] | Example]) -> list[Example]:
        """New ones, which the stages are free to fill in."""
        return [self.example(one) if isinstance(one, dict) else replace(one) for one in inputs]

    def example(self, inputs: dict[str, Any]) -> Example:
        """Move one of Detectron2's input dicts to the model's device."""
        image = inputs["image"].to(self.device)
        example = Example((image.shape[1], image.shape[2]), image)
        if self.training:
            example.boxes = inputs["instances"].gt_boxes.tensor.to(self.device)
            example.classes = inputs["instances"].gt_classes.to(self.device)
            for name in ("ignored", "hull_only"):
                if inputs.get(name) is not None:
                    setattr(example, name, inputs[name].to(self.device))
            example.seed = inputs["seed"] if "seed" in inputs else int(torch.randint(2**62, ()))
        return example

    @torch.no_grad()
    def precompute(self, example: Example) -> None:
        """Run the later stages whose results training cannot change; drop what only they read."""
        assert self.training and "backbone" in self.frozen
        if "rpn" not in self.frozen:
            example.anchor_matches = self.proposal_generator.match_anchors(example)
            return
        self._ensure_candidates(example)
        if "box_head" in self.frozen and example.candidates is not None:
            example.candidate_features = self.roi_heads.describe([example], [example.candidates])
            example.pyramid = None

    def _ensure_candidates(self, example: Example) -> None:
        if example.candidates is None:
            self.roi_heads.set_candidates(example, self.proposal_generator.propose(example))

    def ensure_features(self, examples: list[Example]) -> None:
        """Turn images into pyramids. Each is padded alone, so its batch cannot change it."""
        by_shape: dict[torch.Size, list[tuple[Example, Tensor]]] = {}
        for example in examples:
            if example.image is None:
                continue
            bottom, right = (-side % self.backbone.size_divisibility for side in example.size)
            padded = F.pad(
                (example.image - self.pixel_mean) / self.pixel_std, (0, right, 0, bottom)
            )
            by_shape.setdefault(padded.shape, []).append((example, padded))
        for group in by_shape.values():
            batch = torch.stack([padded for _, padded in group])
            outputs = self.backbone(batch.contiguous(memory_format=torch.channels_last))
            maps = [outputs[level].permute(0, 2, 3, 1) for level in self.levels]
            shapes = tuple((level.shape[1], level.shape[2]) for level in maps)
            tables = torch.cat([level.flatten(1, 2) for level in maps], dim=1)
            for (example, _), table in zip(group, tables.unbind(), strict=True):
                example.image, example.pyramid = None, Pyramid(table, shapes, self.strides)
                if self.attention is not None:
                    example.pyramid = self.attention(example.pyramid, example.size)

    def extract(self, inputs: dict[str, Any]) -> Example:
        """One input, through the backbone."""
        example = self.example(inputs)
        self.ensure_features([example])
        return example

    def propose(self, example: Example) -> list[Tensor]:
        """Each head's proposals."""
        return side_by_side(lambda head: head[0].propose(example), self.heads, self.device)

    @torch.no_grad()
    def detect(self, example: Example, floor: float | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, B), scores and classes, by falling score. `floor` replaces the config's."""
        proposals = example.proposals or self.propose(example)
        found = [
            second.detect(example, rois, floor)
            for (_, second), rois in zip(self.heads, proposals, strict=True)
        ]
        boxes, scores, classes = (torch.cat(column) for column in zip(*found, strict=True))
        order = scores.argsort(descending=True, stable=True)
        return boxes[order], scores[order], classes[order]

    @torch.no_grad()
    def _detect(self, inputs: dict[str, Any]) -> Instances:
        example = self.extract(inputs)
        boxes, scores, classes = self.detect(example)
        height, width = inputs.get("height", example.size[0]), inputs.get("width", example.size[1])
        boxes = self.kind.scale(boxes, width / example.size[1], height / example.size[0])
        return Instances(
            (height, width),
            pred_boxes=self.kind.container(boxes),
            scores=scores,
            pred_classes=classes,
        )
