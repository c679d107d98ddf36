"""What each cell of a view should say, and the steps that teach a head to say it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from fvcore.common.config import CfgNode
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from fsdet.adapt.chips import BACKGROUND, Instance
from fsdet.adapt.views import SIDE
from fsdet.dense.encoder import STRIDE
from fsdet.dense.head import DenseHead, Maps, cell_centres, encode_turn
from fsdet.errors import UserError

_GRID = SIDE // STRIDE
_CELLS = cell_centres(torch.empty(_GRID, _GRID)).flatten(0, 1)
_LEAST_VISIBLE = 0.4  # an object with less of it in a view is ignored there
_SIGMA = 1 / 6  # of the Gaussian around a centre, as a share of the box's sides
_NEAR_CENTRE = 0.2  # the cells where that Gaussian is higher learn the box
_FOREGROUND_LOSS, _GROUND_WEIGHT = 0.1, 0.1
_WARM_UP = 20  # steps


class Targets(NamedTuple):
    """Each is (cells, ...) for one view, and stacked for many."""

    centres: Tensor  # (cells, classes): a Gaussian around each object's centre
    foreground: Tensor  # (cells, classes): 1 within an outline
    weights: Tensor  # (cells,): how sure the two above are
    boxes: Tensor  # (cells, 4): the upright box of the nearest object
    turn: Tensor  # (cells, 6): its oriented box, as `encode_turn` gives it
    box_weights: Tensor  # (cells,): they sum to about 1 for each object


def targets_for(instances: Sequence[Instance], classes: int, ground_weight: float) -> Targets:
    """`instances` are in a view's pixels. `ground_weight` is that of the cells outside them."""
    cells = _CELLS.numpy()
    centres, foreground = np.zeros((2, len(cells), classes), np.float32)
    weights = np.full(len(cells), ground_weight, np.float32)
    boxes, rectangles = (
        np.tile(np.array([0, 0, 1, 1], "f4"), (len(cells), 1)),
        np.ones((len(cells), 3), "f4"),
    )
    nearest, box_weights = np.zeros((2, len(cells)), np.float32)
    is_known = np.zeros(len(cells), bool)
    for item in instances:
        hull = item.hull
        box = hull.clip(0, SIDE)
        if ((sides := box[2:] - box[:2]) <= 0).any():
            continue
        offsets, inside = cells - (box[:2] + box[2:]) / 2, _cells_in(item.outline)
        if item.label == BACKGROUND:
            is_known |= inside
            continue
        reach = np.abs(offsets / np.maximum(sides / 2, STRIDE)).max(axis=1)
        if item.label < 0 or sides.prod() < _LEAST_VISIBLE * (hull[2:] - hull[:2]).prod():
            weights[reach < 0.8] = 0
            continue
        heat = np.exp(-np.square(offsets / np.maximum(_SIGMA * sides, STRIDE / 2)).sum(axis=1) / 2)
        heat /= heat.max()
        centres[:, item.label] = np.maximum(centres[:, item.label], heat)
        foreground[inside, item.label] = 1
        is_known |= reach < 1
        own = heat > np.maximum(nearest, _NEAR_CENTRE)
        nearest[own], box_weights[own] = heat[own], heat[own] / heat.sum()
        boxes[own], rectangles[own] = box, _rectangle(item.body)
    weights[is_known] = 1
    turn = encode_turn(*torch.from_numpy(rectangles).unbind(dim=1))
    first = map(torch.from_numpy, (centres, foreground, weights, boxes))
    return Targets(*first, turn, torch.from_numpy(box_weights))  # type: ignore[call-arg]


def _cells_in(outline: np.ndarray) -> np.ndarray:
    """(cells,): whether each one's centre lies within the convex `outline`."""
    ring = cv2.convexHull(outline.astype(np.float32))[:, 0]
    edges, offsets = np.roll(ring, -1, axis=0) - ring, _CELLS.numpy()[:, None] - ring
    return (edges[:, 0] * offsets[..., 1] >= edges[:, 1] * offsets[..., 0]).all(axis=1)


def _rectangle(points: np.ndarray) -> tuple[float, float, float]:
    """The long side, short side and long side's angle of the least rectangle around `points`."""
    _, (width, height), degrees = cv2.minAreaRect(points.astype(np.float32))
    angle = math.radians(degrees + 90 * (height > width))
    return max(width, height, 1), max(min(width, height), 1), angle


def losses(maps: Maps, wanted: Targets) -> dict[str, Tensor]:
    """Quality focal loss (Li et al., 2020) on centres, GIoU on boxes, and two plain ones."""
    centres, foreground, distances, turn = (values.flatten(1, 2) for values in maps)
    weights = wanted.weights[..., None]
    errors = F.binary_cross_entropy_with_logits(centres, wanted.centres, reduction="none")
    errors = errors * (centres.sigmoid() - wanted.centres).square() * weights
    sureness = torch.maximum(wanted.foreground, (weights > 0) * _GROUND_WEIGHT)
    cover = F.binary_cross_entropy_with_logits(
        foreground, wanted.foreground, sureness, reduction="sum"
    )

    near = wanted.box_weights > 0
    shares = wanted.box_weights[near] / wanted.box_weights.sum().clamp(min=1e-3)
    cells, (before, after) = (
        _CELLS.to(centres).expand(len(near), -1, -1)[near],
        distances[near].chunk(2, 1),
    )
    boxes = torch.cat([cells - before, cells + after], dim=1)
    named = {
        "loss_centre": errors.sum() / (wanted.centres.sum() + 1),
        "loss_foreground": _FOREGROUND_LOSS * cover / (wanted.foreground.sum() + 1),
        "loss_box": generalized_box_iou_loss(boxes, wanted.boxes[near]) @ shares,
    }
    if turn.shape[-1]:
        named["loss_turn"] = (turn[near] - wanted.turn[near]).abs().mean(dim=1) @ shares
    return named


def train(
    head: DenseHead,
    features: Sequence[Sequence[Tensor]],
    targets: Sequence[Targets],
    steps: int,
    cfg: CfgNode,
    generator: torch.Generator,
) -> Iterator[dict[str, float]]:
    """AdamW on a cosine schedule, over the views' features and targets. Yields the losses."""
    solver, device, kept_share = cfg.SOLVER, features[0][0].device, 1 - cfg.RECIPE.DROPOUT
    stacked = [torch.stack(column).to(device) for column in zip(*targets, strict=True)]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=solver.WEIGHT_DECAY, fused=True)
    for step in range(steps):
        decay = (1 + math.cos(math.pi * step / steps)) / 2
        rate = optimizer.param_groups[0]["lr"] = (
            solver.BASE_LR * decay * min(1, (step + 1) / _WARM_UP)
        )
        rows = torch.randint(len(features), (solver.IMS_PER_BATCH,), generator=generator).tolist()
        batch = [torch.stack(level) for level in zip(*(features[row] for row in rows), strict=True)]
        kept = [
            (torch.rand(level.shape[-1], generator=generator) < kept_share).to(device) / kept_share
            for level in batch
        ]
        named = losses(head(batch, kept), Targets(*(column[rows] for column in stacked)))
        optimizer.zero_grad()
        (total := torch.stack(list(named.values())).sum()).backward()
        optimizer.step()
        if not total.isfinite():
            raise UserError(f"Teaching diverged at a rate of {rate:.3g}. Lower SOLVER.BASE_LR.")
        yield {"total_loss": total.item(), "lr": rate} | {k: v.item() for k, v in named.items()}
