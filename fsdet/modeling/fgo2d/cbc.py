"""CBC, class balance correction (FGO²D, Section 3.2), and its plain rival."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsdet import workers
from fsdet.modeling.output_layers import FastRCNNOutputLayers


class ClassBalanceCorrection(nn.Module):
    """Moves tail classes' features away from the head classes that they resemble.

    A head class is stood for by the running mean of its unit-length features.

    Args:
        counts: training objects of each class.
        is_tail: one flag a class.
        rho: Eq. 6's divisor; 0 is the number of head classes seen so far.
    """

    undecayed = ("gain",)
    means: Tensor
    seen: Tensor
    is_tail: Tensor
    rarity: Tensor

    def __init__(
        self, counts: list[int], is_tail: list[bool], features: int, rho: float, momentum: float
    ) -> None:
        super().__init__()
        self.rho, self.momentum = rho, momentum
        self.gain = nn.Parameter(torch.ones(len(counts)))
        self.register_buffer("means", torch.zeros(len(counts), features))
        self.register_buffer("seen", torch.zeros(len(counts), dtype=torch.bool))
        self.register_buffer("is_tail", torch.tensor([*is_tail, False]), persistent=False)
        rarity = (max(counts) - torch.tensor(counts)) / max(1, max(counts) - min(counts))
        self.register_buffer("rarity", rarity * torch.tensor(is_tail), persistent=False)

    def _distances(self, units: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 5: (N, heads) squared distances, and the heads' unit vectors."""
        heads = F.normalize(self.means[self.seen & ~self.is_tail[:-1]], dim=1)
        return (2 - 2 * units @ heads.T).clamp(min=0), heads

    def shift(self, features: Tensor) -> Tensor:
        """(N, features): |f| x Eq. 9 x Eq. 7, which is Eq. 8's shift before its class's factor."""
        units = F.normalize(features, dim=1)
        distances, heads = self._distances(units)
        average = distances.sum(dim=1, keepdim=True) / max(1, len(heads))
        near = distances <= average
        share = near / near.sum(dim=1, keepdim=True).clamp(min=1)
        distinctive = units - share @ heads  # Eq. 7
        similarity = (share * (average - distances)).sum(dim=1, keepdim=True)  # Eq. 9
        return features.norm(dim=1, keepdim=True) * similarity * distinctive

    def classify(self, predictor: FastRCNNOutputLayers, features: Tensor, shift: Tensor) -> Tensor:
        """Eq. 8 without labels: class c's logit is of the feature reinforced as if it were c."""
        factor = F.pad(self.gain * self.rarity, (0, 1))
        products = predictor.products(features) + factor * predictor.products(shift)
        f_f, f_s, s_s = (
            (a * b).sum(dim=1, keepdim=True)
            for a, b in ((features, features), (features, shift), (shift, shift))
        )
        norms = (f_f + 2 * factor * f_s + factor**2 * s_s).clamp(min=1e-12).sqrt()
        return predictor.logits(products, norms)

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Eq. 6, summed over tail RoIs and divided by all RoIs."""
        distances, heads = self._distances(F.normalize(features[self.is_tail[labels]], dim=1))
        rois = workers.mean_length(labels)
        if distances.numel() == 0:
            return features.new_zeros(())
        spread = distances.amin(dim=1) + distances.sum(dim=1) / (self.rho or len(heads))
        return (1 / (spread + 0.01)).sum() / rois

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor) -> None:
        """Call after the logits, so that a batch's labels cannot reach its own scores."""
        members = F.one_hot(labels, len(self.is_tail))[:, :-1].T.float()
        counts = workers.total(members.sum(dim=1, keepdim=True))
        batch_means = workers.total(members @ F.normalize(features, dim=1)) / counts.clamp(min=1)
        fresh = torch.where(self.seen[:, None], 1 - self.momentum, 1.0) * (counts > 0)
        self.means.lerp_(batch_means, fresh)
        self.seen |= counts[:, 0] > 0


class InverseFrequencyWeights(nn.Module):
    """Table 4's rival: weights in proportion to 1 / count, with mean 1 over the objects."""

    weights: Tensor

    def __init__(self, counts: list[int]) -> None:
        super().__init__()
        weights = [sum(counts) / (len(counts) * max(1, count)) for count in counts]
        self.register_buffer("weights", torch.tensor([*weights, 1.0]), persistent=False)

    def forward(self, losses: Tensor, labels: Tensor) -> Tensor:
        return self.weights[labels]
