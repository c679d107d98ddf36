"""Objects of an oriented model that were drawn upright, so that only their hulls are known."""

import torch
from torch import Tensor

from fsdet.geometry.kinds import UPRIGHT, BoxKind, Coder
from fsdet.geometry.oriented import fit_to_hulls, hull


def overlap_or_of_hulls(kind: BoxKind, flagged: Tensor, candidates: Tensor) -> Tensor:
    """`kind.overlap`, for objects whose last column says whether to compare hulls instead."""
    objects, hull_only = flagged[:, :-1], flagged[:, -1:].bool()
    of_hulls = UPRIGHT.overlap(hull(objects), hull(candidates))
    return of_hulls.where(hull_only, kind.overlap(objects, candidates))


def deltas_to_hulls(coder: Coder, rois: Tensor, deltas: Tensor, objects: Tensor) -> Tensor:
    """Targets that fit the head's own boxes to the objects' hulls, and leave their angles."""
    fitted = fit_to_hulls(coder.apply_deltas(deltas, rois), hull(objects))
    return torch.cat([coder.get_deltas(rois, fitted)[:, :4], deltas[:, 4:]], dim=1)
