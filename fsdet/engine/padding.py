"""Give a batch one of a few shapes, so that its step can be replayed."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from fsdet.modeling.example import Example
from fsdet.modeling.matching import NEUTRAL

_LEAST_ROWS = 16
_FILLERS = {
    "boxes": 0,
    "classes": 0,
    "hull_only": False,
    "ignored": 0,
    "candidates": 0,
    "candidate_matches": NEUTRAL,
    "candidate_features": 0,
}


def padded(examples: list[Example], device: torch.device) -> list[Example]:
    """Each list of labels or candidates grows to a power of two that holds the batch's longest."""
    seeds = torch.tensor([example.seed for example in examples], device=device)
    examples = [replace(one, seed=seed) for one, seed in zip(examples, seeds, strict=True)]
    for name, filler in _FILLERS.items():
        columns: list[Tensor | None] = [getattr(example, name) for example in examples]
        longest = max((len(column) for column in columns if column is not None), default=0)
        rows = longest and max(_LEAST_ROWS, 1 << (longest - 1).bit_length())
        for example, column in zip(examples, columns, strict=True):
            if column is not None:
                growth = (0, 0) * (column.dim() - 1) + (0, rows - len(column))
                setattr(example, name, F.pad(column, growth, value=filler))
    return examples
