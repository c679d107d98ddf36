"""A model's parameters, and its arithmetic for one image."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch.utils.flop_counter import FlopCounterMode

from fsdet.checkpoint.building import build_model


class Complexity(NamedTuple):
    parameters: float  # in millions, with those that only training uses
    gflops: float  # a multiplication with its addition counts once, as in the papers


@torch.no_grad()
def complexity(cfg: CfgNode, side: int = 800, proposals: int = 1000) -> Complexity:
    """Count the convolutions and matrix products of a prediction on a square image.

    `cfg` has its classes set. The count is the plain one, without Winograd's savings.
    """
    cfg = cfg.clone()
    cfg.MODEL.DEVICE = "cpu"
    model = build_model(cfg).eval()
    for tensor in model.backbone.parameters():
        tensor.mul_(0.1)  # else random weights in a deep trunk overflow
    image = torch.rand(3, side, side, generator=torch.Generator().manual_seed(0)) * 255
    plain_kernels = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with plain_kernels, FlopCounterMode(display=False) as counter:
        example = model.extract({"image": image})
        boxes = model.proposal_generator.propose(example)
        model.roi_heads.detect(example, boxes[torch.arange(proposals) % len(boxes)], floor=0.0)
    return Complexity(model.parameter_count / 1e6, counter.get_total_flops() / 2e9)
