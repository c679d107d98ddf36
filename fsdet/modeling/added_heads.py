"""R-CNN heads that an earlier `best` added beside a model's own. They only predict."""

from detectron2.layers import ShapeSpec
from detectron2.modeling import build_proposal_generator, build_roi_heads
from fvcore.common.config import CfgNode
from torch import nn


class AddedHead(nn.Module):
    """A trained RPN and second stage, with classes of their own, on the model's backbone."""

    def __init__(self, cfg: CfgNode, levels: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.proposal_generator = build_proposal_generator(cfg, levels)
        self.roi_heads = build_roi_heads(cfg, levels)
