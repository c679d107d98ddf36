"""Stock Detectron2 for the same config: the benchmark's peer, and the tests' oracle.

HALD's classifier is added the plain way, from the paper, and shares no code with fsdet's.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from detectron2.modeling import GeneralizedRCNN
from detectron2.utils.events import EventStorage
from torch import Tensor, nn

from fsdet.runtime import choose_device

EPS = 1e-5


def stock_model(cfg: CfgNode) -> GeneralizedRCNN:
    """Faster R-CNN; for oriented boxes, Detectron2's rotated one with its three anchor angles."""
    cfg = cfg.clone()
    model, heads = cfg.MODEL, cfg.MODEL.ROI_HEADS
    model.PROPOSAL_GENERATOR.NAME, heads.NAME = "RPN", "StandardROIHeads"
    if model.BOXES == "oriented":
        model.PROPOSAL_GENERATOR.NAME, heads.NAME = "RRPN", "RROIHeads"
        model.ANCHOR_GENERATOR.NAME = "RotatedAnchorGenerator"
        model.RPN.BBOX_REG_WEIGHTS = (1.0,) * 5
        model.ROI_BOX_HEAD.POOLER_TYPE = "ROIAlignRotated"
        model.ROI_BOX_HEAD.BBOX_REG_WEIGHTS = (10.0, 10.0, 5.0, 5.0, 1.0)
    detector = GeneralizedRCNN(cfg)
    predictor = detector.roi_heads.box_predictor
    if heads.OUTPUT_LAYER == "CosineSimOutputLayers":
        predictor.cls_score = _Cosine(predictor.cls_score, heads.COSINE_SCALE)
    if model.AMECC.ENABLED or model.LADCW.ENABLED:
        predictor.losses = _HaldLosses(cfg, predictor.losses)
    for part, multiplier in _parts(cfg, detector):
        if multiplier == 0:
            part.requires_grad_(False)
    return detector.to(choose_device(model.DEVICE))


def stock_stepper(
    cfg: CfgNode, model: GeneralizedRCNN, mixed: bool = False
) -> Callable[..., dict[str, Tensor]]:
    """A function that takes one SGD step on a batch, at any rate, and returns its losses.

    `mixed` is bfloat16, which spares stock the loss scaling of its own float16.
    """
    solver = cfg.SOLVER
    groups = [
        {"params": [p for p in part.parameters() if p.requires_grad], "multiplier": rate}
        for part, rate in _parts(cfg, model)
    ]
    optimizer = torch.optim.SGD(groups, momentum=solver.MOMENTUM, weight_decay=solver.WEIGHT_DECAY)

    def step(batch: list[dict], rate: float = solver.BASE_LR) -> dict[str, Tensor]:
        for group in optimizer.param_groups:
            group["lr"] = rate * group["multiplier"]
        with EventStorage(), torch.autocast(model.device.type, torch.bfloat16, mixed):
            losses = model.train()(batch)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        return losses

    return step


def _parts(cfg: CfgNode, model: GeneralizedRCNN) -> list[tuple[nn.Module, float]]:
    multiplier = cfg.SOLVER.MULTIPLIER
    return [
        (model.backbone, multiplier.BACKBONE),
        (model.proposal_generator, multiplier.RPN),
        (model.roi_heads.box_head, multiplier.BOX_HEAD),
        (model.roi_heads.box_predictor, multiplier.PREDICTOR),
    ]


class _Cosine(nn.Module):
    def __init__(self, linear: nn.Linear, scale: float) -> None:
        super().__init__()
        self.weight, self.scale = linear.weight, scale

    def forward(self, x: Tensor) -> Tensor:
        x, w = (v / (v.norm(dim=1, keepdim=True) + EPS) for v in (x, self.weight))
        return x @ w.T * self.scale


class _HaldLosses:
    """Algorithms 1 and 2."""

    def __init__(self, cfg: CfgNode, stock_losses: Callable) -> None:
        self.model, self.stock_losses = cfg.MODEL, stock_losses
        classes, device = cfg.MODEL.ROI_HEADS.NUM_CLASSES + 1, choose_device(cfg.MODEL.DEVICE)
        self.loss, self.count = torch.zeros(2, classes, device=device)
        self.weight = torch.ones(classes, device=device)

    def __call__(
        self, predictions: tuple[Tensor, Tensor], proposals: list[Any]
    ) -> dict[str, Tensor]:
        heads, amecc, ladcw = self.model.ROI_HEADS, self.model.AMECC, self.model.LADCW
        scores, labels = (
            predictions[0].float().clone(),
            torch.cat([p.gt_classes for p in proposals]),
        )
        for c, name in enumerate(heads.CLASS_NAMES):
            if amecc.ENABLED and name in heads.NOVEL_CLASSES:
                scores[:, c] -= amecc.MARGIN * heads.COSINE_SCALE
        each = F.cross_entropy(scores, labels, reduction="none")
        if ladcw.ENABLED:
            self._update(each.detach(), labels, ladcw.MOMENTUM, ladcw.MAX_WEIGHT)
        weighted = (each * self.weight[labels]).mean()
        return self.stock_losses(predictions, proposals) | {"loss_cls": weighted}

    def _update(self, each: Tensor, labels: Tensor, beta: float, highest: float) -> None:
        self.loss = (beta * self.loss).index_add(0, labels, (1 - beta) * each)
        self.count = (beta * self.count).index_add(0, labels, torch.full_like(each, 1 - beta))
        averages = self.loss / (self.count + EPS)
        raw = averages / (averages.mean() + EPS)
        self.weight = beta * self.weight + (1 - beta) * raw.clamp(1, highest)
