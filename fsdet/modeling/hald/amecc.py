"""AMECC, the asymmetric margin-enhanced cosine classifier (HALD-FSOD, Section 3.4).

The cosine logits of Eq. 1-3 are `CosineSimOutputLayers`; this is the margin.
"""

import torch
from torch import Tensor, nn


class AsymmetricMargin(nn.Module):
    """Eq. 4: margin x scale comes off every novel class's logit, for every RoI, in the loss only.

    Args:
        is_novel: one flag a class, without background.
    """

    penalty: Tensor

    def __init__(self, is_novel: list[bool], margin: float, scale: float) -> None:
        super().__init__()
        penalty = torch.tensor([*is_novel, False]) * (margin * scale)
        self.register_buffer("penalty", penalty, persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        return logits - self.penalty
