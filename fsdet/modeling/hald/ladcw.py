"""LADCW, loss-aware dynamic class weighting (HALD-FSOD, Section 3.5, Algorithm 2)."""

import torch
from torch import Tensor, nn

from fsdet import workers


class LossAwareWeights(nn.Module):
    """Weighs each class, background included, by how its running loss compares with the rest."""

    eps = 1e-5
    cum_loss: Tensor
    cum_count: Tensor
    weights: Tensor

    def __init__(self, classes: int, momentum: float, max_weight: float) -> None:
        super().__init__()
        self.momentum, self.max_weight = momentum, max_weight
        self.register_buffer("cum_loss", torch.zeros(classes + 1))
        self.register_buffer("cum_count", torch.zeros(classes + 1))
        self.register_buffer("weights", torch.ones(classes + 1))

    @torch.no_grad()
    def forward(self, losses: Tensor, labels: Tensor) -> Tensor:
        """Take in a batch's (N,) cross-entropies, and return the (N,) weights of Eq. 11."""
        classes = torch.arange(len(self.weights), device=labels.device)
        members = (labels[:, None] == classes).to(losses.dtype)
        fresh = 1 - self.momentum
        self.cum_loss.lerp_(workers.total(losses @ members), fresh)  # Eq. 5
        self.cum_count.lerp_(workers.total(members.sum(dim=0)), fresh)  # Eq. 6
        average = self.cum_loss / (self.cum_count + self.eps)  # Eq. 7
        raw = average / (average.mean() + self.eps)  # Eq. 8
        self.weights.lerp_(raw.clamp(1, self.max_weight), fresh)  # Eq. 9 and 10
        return self.weights[labels]
