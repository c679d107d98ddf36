"""The predictor: class logits and box deltas from RoI features. Background is the last class."""

import torch.nn.functional as F
from detectron2.utils.registry import Registry
from fvcore.common.config import CfgNode
from torch import Tensor, nn

OUTPUT_LAYER_REGISTRY = Registry("OUTPUT_LAYER")
OUTPUT_LAYER_REGISTRY.__doc__ = "Predictors, built as `cls(cfg, features)`. The names are FsDet's."

CLASS_ROW_STD, BOX_ROW_STD = 0.01, 0.001


@OUTPUT_LAYER_REGISTRY.register()
class FastRCNNOutputLayers(nn.Module):
    """A linear classifier."""

    has_bias = True

    def __init__(self, cfg: CfgNode, features: int) -> None:
        super().__init__()
        classes, head = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.ROI_BOX_HEAD
        self.regressors = 1 if head.CLS_AGNOSTIC_BBOX_REG else classes
        self.cls_score = nn.Linear(features, classes + 1, bias=self.has_bias)
        self.bbox_pred = nn.Linear(features, self.regressors * len(head.BBOX_REG_WEIGHTS))
        for layer, std in ((self.cls_score, CLASS_ROW_STD), (self.bbox_pred, BOX_ROW_STD)):
            nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def classify(self, features: Tensor) -> Tensor:
        """(N, features) to (N, classes + 1)."""
        return self.logits(self.products(features), features.norm(dim=1, keepdim=True))

    def products(self, features: Tensor) -> Tensor:
        """The part of `classify` that is linear in the features."""
        return F.linear(features, self.cls_score.weight)

    def logits(self, products: Tensor, norms: Tensor) -> Tensor:
        """The rest of `classify`, given the features' lengths."""
        return products + self.cls_score.bias

    def regress(self, features: Tensor, classes: Tensor) -> Tensor:
        """(N, deltas): each row's deltas as a box of its given class."""
        deltas = self.bbox_pred(features).unflatten(1, (self.regressors, -1))
        if self.regressors == 1:
            return deltas[:, 0]
        return deltas.take_along_dim(classes[:, None, None], dim=1)[:, 0]


@OUTPUT_LAYER_REGISTRY.register()
class CosineSimOutputLayers(FastRCNNOutputLayers):
    """Scaled cosine similarity to each class's row: HALD-FSOD, Eq. 1-3."""

    has_bias = False
    eps = 1e-5

    def __init__(self, cfg: CfgNode, features: int) -> None:
        super().__init__(cfg, features)
        self.scale: float = cfg.MODEL.ROI_HEADS.COSINE_SCALE

    def products(self, features: Tensor) -> Tensor:
        rows = self.cls_score.weight
        return F.linear(features, rows / (rows.norm(dim=1, keepdim=True) + self.eps))

    def logits(self, products: Tensor, norms: Tensor) -> Tensor:
        return products * (self.scale / (norms + self.eps))
