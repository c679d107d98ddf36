"""Labels that the network adds: outlines for the user's boxes, and pseudo-labels beside them."""

from collections.abc import Sequence

import numpy as np
import torch

from fsdet.adapt.chips import Instance
from fsdet.adapt.views import is_clear
from fsdet.dense import shapes
from fsdet.dense.detector import EncodedImage, Objects
from fsdet.dense.sam import MASKS

_FITTING_IOU = 0.6  # a mask whose hull overlaps the given box by less is of something else
_SAME_OBJECT = 0.4  # the share of the smaller of two boxes that they must have in common


def outline(image: EncodedImage, drawn: Sequence[Instance]) -> list[tuple[Instance, float]]:
    """The objects with the outlines that SAM sees in their boxes, or else with ellipses.

    An outline gives the right box at every angle, and an angle to a box that was drawn upright.

    Returns:
        Each object, and how well SAM recovers it from its centre alone, as an IoU.
    """
    boxes = image.size.new_tensor(np.array([item.hull for item in drawn]))
    found, recovery = shapes.ellipses_in(boxes), boxes.new_ones(len(boxes))
    fits = recovery < 0
    if image.sam is not None:
        nothing = image.features[0].new_zeros(*image.features[0].shape[1:3], 1).float()
        masks = image.masks(boxes, nothing, torch.zeros_like(recovery).long())
        ious = shapes.paired_iou(shapes.upright_boxes(masks.shapes), boxes[:, None])
        rows, best = torch.arange(len(boxes)), (ious * masks.quality).argmax(dim=1).cpu()
        fits, recovery = ious[rows, best] > _FITTING_IOU, ious[:, :MASKS].amax(dim=1)
        found = masks.shapes[rows, best].where(fits[:, None], found)

    outlined = []
    polygons = shapes.outlines(found).cpu().numpy()
    for item, points, is_seen in zip(drawn, polygons, fits.tolist(), strict=True):
        if item.box and item.box.corners:
            outlined.append(item._replace(outline=_within_corners(item.body)))
            continue
        (low, high), least = item.hull.reshape(2, 2), points.min(axis=0)
        points = low + (points - least) / (points.max(axis=0) - least) * (high - low)
        outlined.append(item._replace(outline=points, body=points, is_guess=not is_seen))
    return list(zip(outlined, recovery.tolist(), strict=True))


def _within_corners(corners: np.ndarray) -> np.ndarray:
    """A turned box with its corners cut, as most objects have them."""
    middle = corners.mean(axis=0)
    ring = corners[np.argsort(np.arctan2(*(corners - middle).T))]
    following = np.roll(ring, -1, axis=0)
    return np.concatenate([0.8 * ring + 0.2 * following, 0.2 * ring + 0.8 * following])


def unlabelled(found: Objects, given: Sequence[Instance]) -> list[tuple[Instance, float]]:
    """The detections that lie where the user has drawn nothing, each with its score."""
    taken, outlines = [item.hull for item in given], shapes.outlines(found.shapes).cpu().numpy()
    items = map(Instance, found.classes.tolist(), outlines, outlines)
    pairs = zip(items, found.scores.tolist(), strict=True)
    return [(item, score) for item, score in pairs if is_clear(item.hull, taken, _SAME_OBJECT)]
