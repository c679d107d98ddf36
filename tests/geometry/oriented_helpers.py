"""Seeded oriented boxes, and Shapely as the oracle for them."""

import numpy as np
import pytest
import shapely
import torch
from shapely import affinity

from tests.tiny import needs_cuda

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


def uniform(count, low, high, seed):
    """`count` rows whose columns lie between those of `low` and `high`."""
    rows = np.random.default_rng(seed).uniform(low, high, (count, len(low)))
    return torch.from_numpy(rows).float()


def random_boxes(count, seed=0, scene=100, sides=(5, 60)):
    shortest, longest = sides
    low, high = [0, 0, shortest, shortest, -180], [scene, scene, longest, longest, 180]
    return uniform(count, low, high, seed)


def shapes(boxes):
    """Shapely polygons, made without the code under test."""
    return np.array(
        [
            # Shapely's y points up, so its positive angles are clockwise on screen.
            affinity.rotate(shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), -angle, (x, y))
            for x, y, w, h, angle in boxes.tolist()
        ]
    )


def shapely_iou(a, b):
    """The IoU of two arrays of shapes, which broadcast."""
    # Snapping to a fine grid keeps the overlay robust where edges nearly coincide.
    shared = shapely.area(shapely.intersection(a, b, grid_size=1e-9))
    return shared / (shapely.area(a) + shapely.area(b) - shared)


def assert_same_rectangles(a, b, pixels=1e-3):
    assert shapely.hausdorff_distance(shapes(a), shapes(b)).max() < pixels


def assert_canonical(boxes):
    _, _, width, height, angle = boxes.unbind(1)
    assert boxes.dtype == torch.float32
    assert boxes.isfinite().all()
    assert ((width >= height) & (height >= 0)).all()
    assert ((angle >= -90) & (angle < 90)).all()
