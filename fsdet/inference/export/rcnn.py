"""An R-CNN as a part of the graph. Only this needs Detectron2."""

from functools import partial

import torch
from fvcore.common.config import CfgNode

from fsdet.inference.export.parts import Part, checked_trace, no_detections, noise, refusal
from fsdet.inference.export.stages import TileDetector
from fsdet.inference.export.support import check_exportable
from fsdet.inference.torch_network import TorchNetwork
from fsdet.modeling.meta_arch import FewShotRCNN

_TRACED_SIZE = (128, 192)
_CHECKED_SIZES = ((250, 70), (50, 440))


def trace_rcnn(model: FewShotRCNN, cfg: CfgNode, name: str) -> Part:
    """From `image` and `floor` to detections. `model` is of no use afterwards."""
    check_exportable(model, name)
    network, cases = TorchNetwork(model, cfg.INPUT.FORMAT), []
    pooled = max(second.pooling["levels"] for _, second in model.heads)
    for tile in map(noise, _CHECKED_SIZES):
        features = network.extract(tile.numpy()).features
        # The graph's table lacks the levels that nothing pools from.
        rows = int(features.layout[1:3, :pooled].prod(dim=0).sum())
        inputs = {"image": tile, "floor": torch.tensor(1.0)}
        cases.append((inputs, {"features": features.table[:rows]}))

    is_timm = cfg.MODEL.BACKBONE.NAME == "build_timm_fpn_backbone"
    backbone = f"the backbone {cfg.MODEL.TIMM.NAME if is_timm else cfg.MODEL.BACKBONE.NAME}"
    detector = TileDetector(model, cfg.INPUT.FORMAT)
    example = {"image": noise(_TRACED_SIZE), "floor": torch.tensor(0.0)}
    refuse = partial(refusal, name, backbone)
    proto = checked_trace(detector, example, detector.outputs, cases, refuse)
    del proto.graph.output[-1]  # the features were only for the check
    return Part(proto, no_detections(cfg.MODEL.BOXES))
