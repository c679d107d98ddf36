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
    overlaps = overlaps[np.lexsort((overlaps.objects, -overlaps.ious, crowd, overlaps.detections))]
    is_best = np.diff(overlaps.detections, prepend=-1) > 0
    return overlaps[is_best | truth.crowd[overlaps.objects]]


def coco_choices(overlaps: Overlaps, truth: Truth) -> Overlaps:
    """COCO: a detection tries its objects from the most overlap down, the required ones first."""
    optional = ~truth.required[overlaps.objects]
    # Of two objects with equal overlap, pycocotools takes the later.
    return overlaps[np.lexsort((-overlaps.objects, -overlaps.ious, optional, overlaps.detections))]


def match(choices: Overlaps, truth: Truth, detection_count: int) -> np.ndarray:
    """Each detection's object, or `UNMATCHED`: (detection_count,) int.

    `choices` is in order of rank, then preference. A detection takes its first free choice;
    a difficult object or a crowd is always free.
    """
    matches = [UNMATCHED] * detection_count
    required = truth.required.tolist()
    taken = [False] * len(required)
    for detection, item in zip(choices.detections.tolist(), choices.objects.tolist(), strict=True):
        if matches[detection] == UNMATCHED and not taken[item]:
            matches[detection] = item
            taken[item] = required[item]
    return np.array(matches, dtype=int)
