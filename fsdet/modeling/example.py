"""One image on its way through the detector."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from fsdet.geometry.kinds import Size
from fsdet.geometry.pyramid import Pyramid
from fsdet.modeling.sampling import Seed


@dataclass
class Example:
    """Each stage fills in its field unless it is there, so frozen stages can come from a cache."""

    size: Size  # before padding
    image: Tensor | None  # (3, height, width)
    boxes: Tensor = field(default_factory=lambda: torch.empty(0, 4))  # (objects, B)
    classes: Tensor = field(default_factory=lambda: torch.empty(0))  # (objects,)
    ignored: Tensor | None = None  # (regions, 4) hulls that are neither object nor background
    hull_only: Tensor | None = None  # (objects,): oriented ones of which only the hull is known
    seed: Seed = 0  # for sampling anchors and RoIs

    pyramid: Pyramid | None = None
    proposals: list[Tensor] | None = None  # in prediction, (RoIs, B) for each head
    anchor_matches: Tensor | None = None  # (anchors,), as `match` gives them
    candidates: Tensor | None = None  # (RoIs, B): the proposals, and then the objects
    candidate_matches: Tensor | None = None  # (RoIs,)
    candidate_features: Tensor | None = None  # (RoIs, features), from the box head

    @property
    def features(self) -> Pyramid:
        assert self.pyramid is not None, "the backbone has not run"
        return self.pyramid
