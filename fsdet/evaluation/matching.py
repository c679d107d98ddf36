"""Giving each detection its object: one greedy pass, over the choices that a metric allows."""

import numpy as np

from fsdet.evaluation.overlap import MIN_IOU, Overlaps
from fsdet.evaluation.pairing import Truth

UNMATCHED = -1


def voc_choices(overlaps: Overlaps, truth: Truth) -> Overlaps:
    """VOC and DOTA: a detection may only have the object that it overlaps most, by over half.

    Those benchmarks have no crowds. Here one is a detection's last resort, as in COCO.
    """
    overlaps = overlaps[overlaps.ious > MIN_IOU]
    crowd = truth.crowd[overlaps.objects]
    overlaps = _in_order(overlaps, crowd, -overlaps.ious, overlaps.objects)
    return overlaps[_is_first(overlaps) | truth.crowd[overlaps.objects]]


def coco_choices(overlaps: Overlaps, truth: Truth) -> Overlaps:
    """COCO: a detection tries its objects from the most overlap down, the required ones first."""
    optional = ~truth.required[overlaps.objects]
    # Of two objects with equal overlap, pycocotools takes the later.
    return _in_order(overlaps, optional, -overlaps.ious, -overlaps.objects)


def match(choices: Overlaps, truth: Truth, detection_count: int) -> np.ndarray:
    """Each detection's object, or `UNMATCHED`: (detection_count,) int.

    `choices` is in order of rank, then preference. A detection takes its first free choice;
    a difficult object or a crowd is always free.
    """
    choices = _without_latecomers(choices, truth, detection_count)
    required = truth.required.tolist()
    taken = [False] * len(required)
    chosen: dict[int, int] = {}
    for detection, item in zip(choices.detections.tolist(), choices.objects.tolist(), strict=True):
        if detection not in chosen and not taken[item]:
            chosen[detection] = item
            taken[item] = required[item]
    matches = np.full(detection_count, UNMATCHED, dtype=np.int32)
    matches[list(chosen)] = list(chosen.values())
    return matches


def _without_latecomers(choices: Overlaps, truth: Truth, detection_count: int) -> Overlaps:
    """Most pairs need no turn: a required object is gone once it has been a first choice."""
    firsts = choices[_is_first(choices) & truth.required[choices.objects]]
    gone_after = np.full(len(truth.required), detection_count)
    np.minimum.at(gone_after, firsts.objects, firsts.detections)
    return choices[choices.detections <= gone_after[choices.objects]]


def _is_first(choices: Overlaps) -> np.ndarray:
    """(P,) bool: each detection's first choice."""
    return np.diff(choices.detections, prepend=-1) > 0


def _in_order(overlaps: Overlaps, *keys: np.ndarray) -> Overlaps:
    """By detection, then by each of `keys` (P,). Few detections have two pairs to sort."""
    detections = overlaps.detections
    order = detections.argsort(kind="stable")
    has_several = np.bincount(detections)[detections[order]] > 1
    rows = order[has_several]
    order[has_several] = rows[np.lexsort([key[rows] for key in (*keys[::-1], detections)])]
    return overlaps[order]
