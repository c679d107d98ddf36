"""Fit the weights of `fsdet.dense.ranking` to fully labelled images, by logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_iou

from fsdet import Detector
from fsdet.data.records import Dataset
from fsdet.dense.ranking import WEIGHTS, Evidence, Ranking

_FITTING_IOU, _SHARPNESS = 0.55, 12  # of the soft step from a wrong shape to a right one
_DECAY = 0.001


class Sample(NamedTuple):
    terms: Tensor  # (shapes, len(WEIGHTS))
    ious: Tensor  # (shapes,): with the nearest object
    objects: int


def sample(detector: Detector, truth: Dataset) -> Sample:
    """Every shape that an upright model of one class weighs on these images."""
    (zoom,) = detector.card.zooms.values()
    terms, ious, objects = [], [], 0
    for record in truth.records:
        with patch.object(Ranking, "forward", autospec=True, side_effect=Ranking.forward) as spy:
            detector.predict(record["file_name"])
        boxes = [item["bbox"] for item in record["annotations"]]
        known, objects = torch.tensor([*boxes, [0.0] * 4]) * zoom.scale, objects + len(boxes)
        for call in spy.call_args_list[:1]:  # later tiles have other origins
            evidence: Evidence = call.args[1]
            terms.append(evidence.terms.flatten(0, 1).cpu())
            ious.append(box_iou(evidence.boxes.flatten(0, 1).cpu(), known).nan_to_num().amax(dim=1))
    return Sample(torch.cat(terms), torch.cat(ious), objects)


def fit(samples: Sequence[Sample]) -> dict[str, float]:
    """Each sample counts alike, however many objects it has."""
    weights = torch.zeros(len(WEIGHTS), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = _DECAY * weights.square().sum()
        for terms, ious, objects in samples:
            wanted = ((ious - _FITTING_IOU) * _SHARPNESS).sigmoid()
            errors = F.binary_cross_entropy_with_logits(terms @ weights, wanted, reduction="sum")
            total = total + errors / objects / len(samples)
        total.backward()
        return total

    optimizer.step(loss)
    return {name: round(value, 1) for name, value in zip(WEIGHTS, weights.tolist(), strict=True)}
