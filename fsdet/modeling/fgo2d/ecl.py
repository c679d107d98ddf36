"""ECL, enhanced contrastive learning (FGO²D, Section 3.3), and its plain rival."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LOG_EPS = math.log(1e-8)


def plain_contrast(similarity: Tensor, same: Tensor, others: Tensor) -> Tensor:
    """Eq. 10. `similarity` is cosine over temperature; the masks pick each row's pairs: (N, N)."""
    paired = same.any(dim=1)
    ratio = _log_sum_exp(similarity, same) - _log_sum_exp(similarity, others)
    return -(ratio * paired / same.sum(dim=1).clamp(min=1)).mean()


def enhanced_contrast(
    similarity: Tensor, same: Tensor, pushed: Tensor, pull: Tensor, push: Tensor
) -> Tensor:
    """Eq. 11, with each row's v_i in `pull` and its beta_i in `push`. It may be negative."""
    pulling = _log_sum_exp(-similarity * pull[:, None], same) / same.sum(dim=1).clamp(min=1)
    return (pulling + push * _log_sum_exp(similarity, pushed)).mean()


def _log_sum_exp(values: Tensor, mask: Tensor) -> Tensor:
    """log(eps + sum of exp) over each row's masked entries; 0 for a row that has none."""
    terms = F.pad(values.masked_fill(~mask, -math.inf), (0, 1), value=_LOG_EPS)
    return terms.logsumexp(dim=1) * mask.any(dim=1)


class ContrastiveLoss(nn.Module):
    """Contrasts foreground RoIs through a projection head that prediction does not run.

    Args:
        form: "enhanced" (Eq. 11) or "plain" (Eq. 10).
        pull: the classes that Eq. 12 pulls hardest: "head" is v_i as printed, "tail" is 1 - v_i.
        push: "other_classes", or "all" other RoIs as printed.
    """

    pull_weights: Tensor
    push_weights: Tensor

    def __init__(
        self, counts: list[int], features: int, temperature: float, form: str, pull: str, push: str
    ) -> None:
        super().__init__()
        self.temperature, self.form, self.push = temperature, form, push
        self.projection = nn.Sequential(nn.Linear(features, 256), nn.ReLU(), nn.Linear(256, 128))
        n = torch.tensor(counts).clamp(min=1).float()
        v = n * n.log1p() / (n * n.log1p()).max()  # Eq. 12
        self.register_buffer("pull_weights", v if pull == "head" else 1 - v, persistent=False)
        self.register_buffer("push_weights", n.rsqrt(), persistent=False)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        foreground = labels < len(self.pull_weights)
        return self.contrast(self.projection(features[foreground]), labels[foreground])

    def contrast(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        if len(labels) == 0:
            return embeddings.sum()
        units = F.normalize(embeddings, dim=1)
        similarity = units @ units.T / self.temperature
        others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        same = (labels[:, None] == labels) & others
        if self.form == "plain":
            return plain_contrast(similarity, same, others)
        pushed = others if self.push == "all" else others & ~same
        pull, push = self.pull_weights[labels], self.push_weights[labels]
        return enhanced_contrast(similarity, same, pushed, pull, push)
