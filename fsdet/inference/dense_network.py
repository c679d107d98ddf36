"""PyTorch's dense heads as a `DenseNetwork`."""

from collections.abc import Sequence

import numpy as np
import torch

from fsdet.dense.detector import DenseDetector
from fsdet.inference.network import Found


class TorchDenseNetwork:
    """`places` are those of each head's classes among the card's; -1 where another answers."""

    def __init__(self, model: DenseDetector, places: list[list[int]]) -> None:
        self.model, self.places = model, places

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray, floor: float, classes: Sequence[int]) -> Found:
        heads = [number for number, own in enumerate(self.places) if set(own) & set(classes)]
        # A copy, since the pixels may be a read-only or reversed view of a user's array.
        columns = self.model.detect(torch.from_numpy(pixels.copy()), floor, heads)
        polygons, scores, numbers = (column.cpu() for column in columns)
        places = np.concatenate(self.places)[numbers.numpy()]
        found = Found(polygons.double().numpy(), scores.float().numpy(), places)
        return found.take(places >= 0).by_score()
