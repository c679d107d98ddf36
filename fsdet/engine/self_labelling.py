"""Find the objects that nobody labelled, by a vote among the views of a tile."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from fsdet.geometry.kinds import UPRIGHT, BoxKind
from fsdet.modeling.example import Example
from fsdet.modeling.roi_heads import SECOND_LOOK, FewShotROIHeads

_MOST_JUDGED = 100  # boxes of a tile that go to the vote
_SAME_OBJECT = {4: 0.3, 5: 0.15}  # IoU, by numbers a box: upright boxes of neighbours overlap more


class Guesses(NamedTuple):
    polygons: Tensor  # (N, 4, 2), in the tile's own pixels
    scores: Tensor
    classes: Tensor


def to_tile(kind: BoxKind, boxes: Tensor, view: Example) -> Tensor:
    """A view's (N, B) boxes as (N, 4, 2) corners in its tile."""
    assert view.frame is not None
    return (kind.to_polygons(boxes) - view.frame[2]) @ view.frame[:2].inverse()


def to_view(kind: BoxKind, polygons: Tensor, view: Example) -> Tensor:
    assert view.frame is not None
    return kind.from_polygons(polygons @ view.frame[:2] + view.frame[2])


def guess(
    heads: FewShotROIHeads,
    first: Example,
    proposals: Tensor,
    views: Iterable[Example],
    classes: Tensor,
    precision: torch.autocast,
) -> Guesses:
    """What the heads find of `classes` in `first`, beside its labels, averaged over `views`.

    A false alarm seldom survives being turned and flipped, and the mean box is the tighter one.
    """
    kind, coder = heads.kind, heads.coder
    with precision:
        boxes, scores, found = heads.judge(first, proposals, SECOND_LOOK)
    wanted = torch.isin(found, classes) & (kind.sides(boxes) > 2).all(dim=1)
    boxes, scores, found = boxes[wanted], scores[wanted], found[wanted]
    best = kind.nms(boxes, scores, torch.zeros_like(found), 0.5)[:_MOST_JUDGED]
    boxes, found = boxes[best], found[best]
    polygons, votes, shifts = to_tile(kind, boxes, first), [], []
    for view in views if len(boxes) else ():
        rois = to_view(kind, polygons, view)
        with precision:
            refined, vote = heads.judge_as(view, rois, found)
        refined = to_view(kind, to_tile(kind, refined, view), first)
        votes.append(vote)
        # As deltas, oriented boxes can be averaged whichever side each calls its width.
        shifts.append(coder.get_deltas(boxes, refined.where(_has_area(kind, refined), boxes)))
    if not votes:
        return Guesses(polygons, scores[best], found)
    scores = torch.stack(votes).mean(dim=0)
    boxes = coder.apply_deltas(torch.stack(shifts).mean(dim=0), boxes)
    kept = _beside_labels(kind, boxes, scores, first)
    return Guesses(to_tile(kind, boxes[kept], first), scores[kept], found[kept])


def _has_area(kind: BoxKind, boxes: Tensor) -> Tensor:
    return (kind.sides(boxes) > 0).all(dim=1, keepdim=True)


def _beside_labels(kind: BoxKind, boxes: Tensor, scores: Tensor, view: Example) -> Tensor:
    """The best box of each object that is not labelled, ignored or on marked background."""
    kept = kind.nms(boxes, scores, torch.zeros_like(scores), _SAME_OBJECT[boxes.shape[1]])
    is_taken = kind.overlap(view.boxes, boxes[kept]) > _SAME_OBJECT[boxes.shape[1]]
    regions = torch.cat([part for part in (view.ignored, view.background) if part is not None])
    is_marked = UPRIGHT.share_inside(regions, kind.hull(boxes[kept])) > 0.5
    return kept[~is_taken.any(dim=0) & ~is_marked.any(dim=0)]
