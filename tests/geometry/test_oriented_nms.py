import numpy as np
import pytest
import shapely
import torch

from fsdet.geometry.oriented_nms import nms
from tests.geometry.oriented_helpers import (
    on_each_device,
    random_boxes,
    shapely_iou,
    shapes,
    uniform,
)

pytestmark = on_each_device

COUNT = 800  # several rounds
SCENES = {
    "scattered": random_boxes(COUNT, scene=600),
    "clustered": random_boxes(COUNT // 20, scene=300).repeat(20, 1)
    + uniform(COUNT, [-4, -4, -3, -3, -9], [4, 4, 3, 3, 9], seed=1),
}


def greedy_nms(boxes, scores, groups, threshold):
    polygons, kept = shapes(boxes), []
    for index in np.argsort(-scores, kind="stable"):
        rivals = polygons[kept][groups[kept] == groups[index]]
        rivals = rivals[shapely.intersects(rivals, polygons[index])]
        if not (shapely_iou(rivals, polygons[index]) > threshold).any():
            kept.append(index)
    return kept


def nms_in_order(boxes, threshold, device):
    """What is kept of one group whose scores fall with the index."""
    boxes = torch.tensor(boxes, dtype=torch.float32, device=device).view(-1, 5)
    ranks = torch.arange(len(boxes), device=device)
    return nms(boxes, -ranks.float(), torch.zeros_like(ranks), threshold).tolist()


@pytest.mark.parametrize(("threshold", "group_count"), [(0, 1), (0.1, 3), (0.5, 1), (0.7, 3)])
@pytest.mark.parametrize("scene", SCENES)
def test_matches_greedy_suppression_with_shapely(device, scene, threshold, group_count):
    random = np.random.default_rng(2)
    scores = random.random(COUNT).round(2)  # with ties
    groups = random.integers(group_count, size=COUNT)
    inputs = (torch.as_tensor(values, device=device) for values in (SCENES[scene], scores, groups))
    assert nms(*inputs, threshold).tolist() == greedy_nms(SCENES[scene], scores, groups, threshold)


def test_a_dropped_box_drops_no_other(device):
    chain = [[5 * index, 0, 10, 10, 0] for index in range(COUNT)]
    assert nms_in_order(chain, 0.2, device) == list(range(0, COUNT, 2))


def test_parallel_boxes_that_do_not_touch_all_survive(device):
    moored = [[8 * index, 8 * index, 200, 10, 45] for index in range(10)]
    assert nms_in_order(moored, 0, device) == list(range(10))


def test_copies_of_a_box_leave_one(device):
    copies = [[25_000.5, 300, 80, 9, 17.3 + 180 * (index % 2)] for index in range(COUNT)]
    assert nms_in_order(copies, 0.99, device) == [0]


def test_an_overlap_equal_to_the_threshold_is_allowed(device):
    assert nms_in_order([[0, 0, 8, 4, 0], [0, 0, 4, 4, 0]], 0.5, device) == [0, 1]


def test_no_boxes(device):
    assert nms_in_order([], 0.5, device) == []
