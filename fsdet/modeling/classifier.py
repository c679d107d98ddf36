"""Where the two papers' modules meet: from RoI features to logits and classification losses."""

import torch.nn.functional as F
from detectron2.utils.registry import Registry
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from fsdet import workers
from fsdet.data.long_tail import tail_classes
from fsdet.modeling.fgo2d.cbc import ClassBalanceCorrection, InverseFrequencyWeights
from fsdet.modeling.fgo2d.ecl import ContrastiveLoss
from fsdet.modeling.hald.amecc import AsymmetricMargin
from fsdet.modeling.hald.ladcw import LossAwareWeights
from fsdet.modeling.output_layers import FastRCNNOutputLayers

PADDING = -1  # the label of an RoI that only makes up the number

LOSS_REGISTRY = Registry("LOSS")
LOSS_REGISTRY.__doc__ = """Further losses on RoIs, chosen by name in `MODEL.ROI_HEADS.LOSSES`.

Each is a module built as `cls(cfg)`. It takes (N, FC_DIM) features, (N, classes + 1) logits and
(N,) labels, with background last, and returns a dict of named scalars.
"""


def mean_count(labels: Tensor) -> Tensor:
    """As `workers.mean_length`, without padding."""
    return workers.total((labels != PADDING).sum()).clamp(min=1) / workers.count()


class Classifier(nn.Module):
    """With every module off, this is the predictor's logits and their mean cross-entropy."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        model, heads = cfg.MODEL, cfg.MODEL.ROI_HEADS
        names, counts = heads.CLASS_NAMES, list(heads.CLASS_COUNTS)
        features, cbc, ecl = model.ROI_BOX_HEAD.FC_DIM, model.CBC, model.ECL

        self.margin: nn.Module = nn.Identity()
        if model.AMECC.ENABLED:
            is_novel = [name in heads.NOVEL_CLASSES for name in names]
            self.margin = AsymmetricMargin(is_novel, model.AMECC.MARGIN, heads.COSINE_SCALE)

        self.weightings = nn.ModuleDict()
        if model.LADCW.ENABLED:
            self.weightings["ladcw"] = LossAwareWeights(
                heads.NUM_CLASSES, model.LADCW.MOMENTUM, model.LADCW.MAX_WEIGHT
            )
        if model.INVERSE_FREQUENCY.ENABLED:
            self.weightings["inverse_frequency"] = InverseFrequencyWeights(counts)

        self.cbc, self.cbc_weight = None, cbc.WEIGHT
        if cbc.ENABLED:
            tail = tail_classes(dict(zip(names, counts, strict=True)), heads.NOVEL_CLASSES)
            is_tail = [name in tail for name in names]
            self.cbc = ClassBalanceCorrection(counts, is_tail, features, cbc.RHO, cbc.MOMENTUM)
        self.shift_size: Tensor | None = None  # CBC's latest mean |shift| / |feature|, for the log

        self.ecl, self.ecl_weight = None, ecl.WEIGHT
        if ecl.ENABLED:
            self.ecl = ContrastiveLoss(
                counts, features, ecl.TEMPERATURE, ecl.FORM, ecl.PULL, ecl.PUSH
            )

        self.further = nn.ModuleDict({name: LOSS_REGISTRY.get(name)(cfg) for name in heads.LOSSES})

    def forward(self, predictor: FastRCNNOutputLayers, features: Tensor) -> Tensor:
        """(N, classes + 1) logits, the same in training and prediction."""
        if self.cbc is None:
            return predictor.classify(features)
        shift = self.cbc.shift(features)
        self.shift_size = shift.detach().norm() / features.detach().norm().clamp(min=1e-12)
        return self.cbc.classify(predictor, features, shift)

    def losses(
        self, predictor: FastRCNNOutputLayers, features: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        if self.cbc is not None or self.ecl is not None or self.further:  # they know no padding
            features, labels = features[labels != PADDING], labels[labels != PADDING]
        logits = self(predictor, features)
        plain = F.cross_entropy(self.margin(logits), labels, ignore_index=PADDING, reduction="none")
        weighted = plain
        for weighting in self.weightings.values():
            weighted = weighted * weighting(plain, labels)
        losses = {"loss_cls": weighted.sum() / mean_count(labels)}
        if self.cbc is not None:
            losses["loss_cbc"] = self.cbc_weight * self.cbc.loss(features, labels)
            self.cbc.update(features, labels)
        if self.ecl is not None:
            losses["loss_ecl"] = self.ecl_weight * self.ecl(features, labels)
        for loss in self.further.values():
            losses |= loss(features, logits, labels)
        return losses
