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


def stock_stepper(cfg: CfgNode, model: GeneralizedRCNN) -> Callable[..., dict[str, Tensor]]:
    """A function that takes one SGD step on a batch, at any rate, and returns its losses."""
    solver = cfg.SOLVER
    groups = [
        {"params": [p for p in part.parameters() if p.requires_grad], "multiplier": rate}
        for part, rate in _parts(cfg, model)
    ]
    optimizer = torch.optim.SGD(groups, momentum=solver.MOMENTUM, weight_decay=solver.WEIGHT_DECAY)

    def step(batch: list[dict], rate: float = solver.BASE_LR) -> dict[str, Tensor]:
        for group in optimizer.param_groups:
            group["lr"] = rate * group["multiplier"]
        with EventStorage():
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
    """Algorithms 1 and 2, class by class."""

    def __init__(self, cfg: CfgNode, stock_losses: Callable) -> None:
        self.model, self.stock_losses = cfg.MODEL, stock_losses
        classes = cfg.MODEL.ROI_HEADS.NUM_CLASSES + 1
        self.loss, self.count, self.weight = [0.0] * classes, [0.0] * classes, [1.0] * classes

    def __call__(
        self, predictions: tuple[Tensor, Tensor], proposals: list[Any]
    ) -> dict[str, Tensor]:
        heads, amecc, ladcw = self.model.ROI_HEADS, self.model.AMECC, self.model.LADCW
        scores, labels = predictions[0].clone(), torch.cat([p.gt_classes for p in proposals])
        for c, name in enumerate(heads.CLASS_NAMES):
            if amecc.ENABLED and name in heads.NOVEL_CLASSES:
                scores[:, c] -= amecc.MARGIN * heads.COSINE_SCALE
        each = F.cross_entropy(scores, labels, reduction="none")
        if ladcw.ENABLED:
            self._update(each.detach(), labels, ladcw.MOMENTUM, ladcw.MAX_WEIGHT)
        weighted = (each * each.new_tensor(self.weight)[labels]).mean()
        return self.stock_losses(predictions, proposals) | {"loss_cls": weighted}

    def _update(self, each: Tensor, labels: Tensor, beta: float, highest: float) -> None:
        averages = []
        for c in range(len(self.weight)):
            self.loss[c] = beta * self.loss[c] + (1 - beta) * each[labels == c].sum().item()
            self.count[c] = beta * self.count[c] + (1 - beta) * (labels == c).sum().item()
            averages.append(self.loss[c] / (self.count[c] + EPS))
        for c, average in enumerate(averages):
            raw = average / (sum(averages) / len(averages) + EPS)
            self.weight[c] = beta * self.weight[c] + (1 - beta) * min(max(raw, 1), highest)
