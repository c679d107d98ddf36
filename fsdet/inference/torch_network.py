"""A PyTorch model as a `Network`."""

import threading

import numpy as np
import torch
from torch import Tensor

from fsdet.data.transforms import to_tensor
from fsdet.inference.network import Found
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.replay.graphs import Replay, is_replayable


class TorchNetwork:
    """In two halves, so that models with one backbone can share the first."""

    def __init__(self, model: FewShotRCNN, channel_order: str) -> None:
        self.model, self._channel_order = model.eval(), channel_order
        self.replay = Replay(self._first_stage, model.device) if is_replayable(model) else None
        self._turn = threading.Lock()  # a replay has one set of tensors

    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        if not self.replay:
            return self.detect(self.extract(pixels), floor)
        with self._turn:
            image = to_tensor(pixels, "RGB").to(self.model.device)
            return self.detect(self.replay(image), floor)

    @torch.no_grad()
    def _first_stage(self, rgb: Tensor) -> Example:
        example = self.model.extract(
            {"image": rgb.flip(0) if self._channel_order == "BGR" else rgb}
        )
        example.proposals = self.model.propose(example)
        return example

    @torch.no_grad()
    def extract(self, pixels: np.ndarray) -> Example:
        return self.model.extract({"image": to_tensor(pixels, self._channel_order)})

    def detect(self, example: Example, floor: float) -> Found:
        boxes, scores, classes = self.model.detect(example, floor)
        polygons: Tensor = self.model.kind.to_polygons(boxes.double())
        return Found(polygons.cpu().numpy(), scores.cpu().numpy(), classes.cpu().numpy())
