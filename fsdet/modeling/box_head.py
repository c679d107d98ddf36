"""Detectron2's box head, reading pooled features as they lie in memory: channels last."""

from typing import Any

import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_BOX_HEAD_REGISTRY
from detectron2.modeling.roi_heads import FastRCNNConvFCHead
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.modeling.products import linear


@ROI_BOX_HEAD_REGISTRY.register()
class ChannelsLastBoxHead(FastRCNNConvFCHead):
    """`fc1` holds its columns in (height, width, channel) order, which saves a transpose of
    every RoI at every step. Its state dict has Detectron2's order."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__(cfg, input_shape)
        self.bins = input_shape.height * input_shape.width
        self.register_state_dict_post_hook(_to_stored_order)
        self.register_load_state_dict_pre_hook(_from_stored_order)

    def forward(self, pooled: Tensor) -> Tensor:
        """(N, bins, bins, channels) to (N, features)."""
        x = pooled.permute(0, 3, 1, 2)
        for conv in self.conv_norm_relus:
            x = conv(x)
        x = x.permute(0, 2, 3, 1).flatten(1)
        for fc in self.fcs:
            x = torch.relu(linear(x, fc.weight, fc.bias))
        return x


def _to_stored_order(head: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    key = f"{prefix}fc1.weight"
    state[key] = state[key].unflatten(1, (head.bins, -1)).mT.flatten(1)


def _from_stored_order(head: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if (key := f"{prefix}fc1.weight") in state:
        state[key] = state[key].unflatten(1, (-1, head.bins)).mT.flatten(1)
