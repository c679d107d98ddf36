"""Which shape an object has, of SAM's six masks and the head's own box, and how sure that is.

A few boxes teach where objects are, but hardly where they end; SAM knows where things end, but not
which thing is meant. A logistic model weighs the two, and estimates for each shape the chance that
it fits a real object. One set of weights serves every class, and a head keeps its own copy.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fsdet.dense import shapes
from fsdet.dense.sam import MASKS, Masks

# The mean of two fits on the tuning tasks, as `python -m tools.accuracy.tasks --fit` makes them.
WEIGHTS = {
    "mask": 2.8,
    "mask_quality": 0.5,
    "mask_agreement": 0.6,
    "mask_centre": 1.0,
    "mask_inside": 2.2,
    "mask_around": -0.9,
    "mask_is_first": 0.6,
    "mask_is_of_box": -0.9,
    "mask_score": 0.1,
    "mask_spread": -0.2,
    "mask_size": -0.4,
    "mask_recovery": -0.1,
    "mask_recovery_box": -0.6,
    "mask_consensus": 1.1,
    "box": -2.4,
    "box_score": 2.5,
    "box_agreement": 3.7,
    "box_spread": -1.0,
    "box_size": -0.2,
    "box_recovery": -0.8,
}
_SAME_IOU = 0.4  # shapes that overlap the best by more are averaged with it
_SHARPNESS = 2.0  # of the shares in that average


class Evidence(NamedTuple):
    shapes: Tensor  # (N, 7, DIRECTIONS): the masks, and then the head's own
    boxes: Tensor  # (N, 7, 4): around those, in the frame of the head's own
    terms: Tensor  # (N, 7, len(WEIGHTS))


class Ranking(nn.Module):
    weights: Tensor
    sizes: Tensor  # (classes, 2): the mean and spread of the log of the given boxes' sides
    recovery: Tensor  # (classes,): the mean IoU of those boxes and SAM's best mask of their centres

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(list(WEIGHTS.values())))
        self.register_buffer("sizes", torch.ones(classes, 2))
        self.register_buffer("recovery", torch.ones(classes))

    def evidence(
        self,
        own: Tensor,
        frames: Tensor,
        scores: Tensor,
        classes: Tensor,
        masks: Masks,
        heat: Tensor,
    ) -> Evidence:
        """For N proposals, with the head's `own` shapes and its (rows, columns) centre scores."""
        candidates = torch.cat([masks.shapes, own[:, None]], dim=1)
        boxes, hulls = shapes.boxes_in_frames(candidates, frames), shapes.upright_boxes(candidates)
        agreement = shapes.paired_iou(boxes[:, :-1], boxes[:, -1:])
        consensus = shapes.paired_iou(boxes[:, :-1, None], boxes[:, None, :-1]).mean(dim=2)
        extent = heat.new_tensor(heat.shape[::-1]) * 8
        middles = (hulls[:, :-1, :2] + hulls[:, :-1, 2:]) / extent - 1
        centre = nn.functional.grid_sample(
            heat[None, None], middles[None], padding_mode="border", align_corners=False
        )[0, 0]
        mean, spread = self.sizes[classes, :, None].unbind(dim=1)
        sides = (hulls[..., 2:] - hulls[..., :2]).clamp(min=1).log().mean(dim=-1)
        oddness = (1 + ((sides - mean) / spread).square() / 4).log()
        recovery, number = self.recovery[classes, None] - 0.7, torch.arange(2 * MASKS).to(scores)
        score, one = _log(scores[:, None]), torch.ones_like(mean)
        of_masks = [
            one,
            _log(masks.quality),
            _log(agreement),
            _log(centre),
            _log(masks.inside),
            masks.around,
            (number % MASKS == 0).float(),
            (number >= MASKS).float(),
            score,
            spread.log(),
            oddness[:, :-1],
            recovery,
            recovery * (number >= MASKS),
            _log(consensus),
        ]
        of_box = [
            one,
            score,
            agreement[:, :MASKS].amax(dim=1, keepdim=True),
            spread.log(),
            oddness[:, -1:],
            recovery,
        ]
        first, last = (torch.stack(torch.broadcast_tensors(*p), dim=2) for p in (of_masks, of_box))
        pad = nn.functional.pad
        terms = torch.cat([pad(first, (0, len(of_box))), pad(last, (len(of_masks), 0))], dim=1)
        return Evidence(candidates, boxes, terms)

    def forward(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """Each proposal's (N, DIRECTIONS) shape and (N,) score."""
        logits = evidence.terms @ self.weights
        top, best = logits.max(dim=1)
        best_box = evidence.boxes.gather(1, best[:, None, None].expand(-1, 1, 4))
        is_same = shapes.paired_iou(evidence.boxes, best_box) > _SAME_IOU
        shares = (_SHARPNESS * logits).where(is_same, -1e4).softmax(dim=1)
        return (shares[..., None] * evidence.shapes).sum(dim=1), top.sigmoid()


def _log(values: Tensor) -> Tensor:
    return (values + 0.02).log()
