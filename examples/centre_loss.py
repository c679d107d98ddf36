"""A loss of your own: pull each object's features towards a learnt centre of its class.

    fsdet sweep --import examples/centre_loss.py --model base.pth --data DATA --shots 10 \
        --config-file hald "centre=hald MODEL.ROI_HEADS.LOSSES CentreLoss" --out runs/centre
"""

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode
from torch import Tensor, nn

from fsdet import workers
from fsdet.config.extensions import register_config
from fsdet.modeling.classifier import LOSS_REGISTRY


@register_config
def add_keys(cfg: CfgNode) -> None:
    cfg.MODEL.CENTRE_LOSS = CfgNode({"WEIGHT": 0.5})


@LOSS_REGISTRY.register()
class CentreLoss(nn.Module):
    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.weight = cfg.MODEL.CENTRE_LOSS.WEIGHT
        shape = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.ROI_BOX_HEAD.FC_DIM
        self.centres = nn.Parameter(torch.rand(shape))

    def forward(self, features: Tensor, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        is_object = labels < len(self.centres)
        cosines = F.cosine_similarity(features[is_object], self.centres[labels[is_object]])
        return {"loss_centre": self.weight * (1 - cosines).sum() / workers.mean_length(labels)}
