"""A PyTorch model as a `Network`."""

import threading
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fsdet.data.transforms import to_tensor
from fsdet.inference.network import Found
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.replay.graphs import Replay, is_replayable

_REPLAYING = threading.Lock()  # replays have one set of tensors, and share their streams


class TorchNetwork:
    """In two halves, so that models with one backbone can share the first."""

    def __init__(self, model: FewShotRCNN, channel_order: str) -> None:
        self.model, self._channel_order = model.eval(), channel_order
        first_stage = partial(_first_stage, model, channel_order)
        self.replay = Replay(first_stage, model.device) if is_replayable(model) else None

    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        if not self.replay:
            return self.detect(self.extract(pixels), floor)
        with _REPLAYING:
            return self.detect(self.replay(to_tensor(pixels, "RGB").to(self.model.device)), floor)

    @torch.no_grad()
    def extract(self, pixels: np.ndarray) -> Example:
        return self.model.extract({"image": to_tensor(pixels, self._channel_order)})

    def detect(self, example: Example, floor: float) -> Found:
        boxes, scores, classes = (column.cpu() for column in self.model.detect(example, floor))
        polygons: Tensor = self.model.kind.to_polygons(boxes.double())
        return Found(polygons.numpy(), scores.numpy(), classes.numpy())


@torch.no_grad()
def _first_stage(model: FewShotRCNN, channel_order: str, rgb: Tensor) -> Example:
    """As far as shapes are fixed: the pyramid and the proposals."""
    example = model.extract({"image": rgb.flip(0) if channel_order == "BGR" else rgb})
    example.proposals = model.propose(example)
    return example
