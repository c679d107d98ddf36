import math
from itertools import product

import numpy as np
import pytest
import shapely
import torch
from detectron2.modeling.box_regression import Box2BoxTransform

from fsdet.geometry.oriented import hull
from fsdet.geometry.oriented_coders import MidpointCoder, OrientedCoder
from tests.geometry.oriented_helpers import (
    assert_canonical,
    assert_same_rectangles,
    on_each_device,
    random_boxes,
    shapes,
)

pytestmark = on_each_device

MIDPOINT = MidpointCoder((1, 1, 1, 1, 2, 2))
ORIENTED = OrientedCoder((10, 10, 5, 5, 10))
with_each_coder = pytest.mark.parametrize(
    ("coder", "as_source"),
    [(MIDPOINT, hull), (ORIENTED, torch.clone)],
    ids=["midpoint", "oriented"],
)

AWKWARD = torch.tensor(
    [
        [50, 50, width, height, angle]
        for width, height in [(20, 20), (1, 1), (40, 1), (10, 30)]
        for angle in [0, 1e-6, -1e-6, 45, -45, 90, -90, 180]
    ]
)


@with_each_coder
def test_round_trip(device, coder, as_source):
    sources = as_source(torch.cat([random_boxes(200, seed=0), AWKWARD, AWKWARD.flip(0)])).to(device)
    targets = torch.cat([random_boxes(200, seed=1), AWKWARD, AWKWARD]).to(device)
    restored = coder.apply_deltas(coder.get_deltas(sources, targets), sources)
    assert_canonical(restored)
    assert_same_rectangles(restored, targets)


@with_each_coder
def test_wild_deltas_give_finite_boxes(device, coder, as_source):
    values = [-math.inf, -1e30, 0, 1e30, math.inf]
    deltas = torch.tensor(list(product(values, repeat=len(coder.weights))), device=device)
    sources = as_source(random_boxes(len(deltas))).to(device)
    assert_canonical(coder.apply_deltas(deltas, sources))


@with_each_coder
def test_empty_boxes_give_finite_deltas(device, coder, as_source):
    boxes = torch.tensor([[5.0, 5, 0, 0, 0], [5, 5, 9, 0, 0], [5, 5, 9, 4, 30]], device=device)
    assert coder.get_deltas(as_source(boxes), boxes.flip(0)).isfinite().all()


@with_each_coder
def test_half_precision_is_computed_in_full(device, coder, as_source):
    sources = as_source(random_boxes(50, seed=0)).to(device).bfloat16()
    targets = random_boxes(50, seed=1).to(device).bfloat16()
    with torch.autocast(device, torch.bfloat16):
        deltas = coder.get_deltas(sources, targets)
        boxes = coder.apply_deltas(deltas.bfloat16(), sources)
    assert torch.equal(deltas, coder.get_deltas(sources.float(), targets.float()))
    assert torch.equal(boxes, coder.apply_deltas(deltas.bfloat16().float(), sources.float()))


@with_each_coder
def test_no_boxes(device, coder, as_source):
    boxes = torch.zeros(0, 5, device=device)
    deltas = coder.get_deltas(as_source(boxes), boxes)
    assert coder.apply_deltas(deltas, as_source(boxes)).shape == (0, 5)


def test_midpoint_deltas_are_the_hulls_and_two_corner_offsets(device):
    anchors, targets = hull(random_boxes(100, seed=0)), random_boxes(100, seed=1)
    deltas = MIDPOINT.get_deltas(anchors.to(device), targets.to(device)).cpu()

    hulls = torch.tensor(shapely.bounds(shapes(targets))).float()
    upright = Box2BoxTransform((1, 1, 1, 1)).get_deltas(anchors, hulls)
    np.testing.assert_allclose(deltas[:, :4], upright, atol=1e-4)
    for shape, offsets in zip(shapes(targets), deltas[:, 4:] / 2, strict=True):
        corners = np.array(shape.exterior.coords) - shape.centroid.coords
        top, rightmost = corners[corners[:, 1].argmin()], corners[corners[:, 0].argmax()]
        expected = np.array([top[0], rightmost[1]]) / np.ptp(corners, axis=0)
        np.testing.assert_allclose(offsets, expected, atol=1e-4)


@pytest.mark.parametrize("angle", [0, 90, -90, 180])
def test_an_upright_target_is_coded_by_its_right_hand_corners(device, angle):
    target = torch.tensor([[50.0, 50, 30, 10, angle]], device=device)
    deltas = MIDPOINT.get_deltas(hull(target), target)
    np.testing.assert_allclose(deltas.cpu(), [[0, 0, 0, 0, 1, 1]], atol=1e-5)


def test_midpoint_decoding_stretches_the_shorter_diagonal(device):
    anchor = torch.tensor([[-20.0, -5, 20, 5]], device=device)
    rhombus = torch.zeros(1, 6, device=device)
    square = torch.tensor([[0, 0, math.hypot(20, 20), math.hypot(20, 20), 45]])
    assert_same_rectangles(MIDPOINT.apply_deltas(rhombus, anchor), square)


def test_oriented_deltas_follow_the_proposals_axes(device):
    # The proposal's w axis points up the screen, and so its h axis points right.
    proposal = torch.tensor([[100.0, 100, 40, 10, 90]], device=device)
    target = torch.tensor([[102.0, 96, 5, 80, 10]], device=device)
    expected = [10 * 4 / 40, 10 * 2 / 10, 5 * math.log(2), 5 * math.log(0.5), 10 * math.radians(10)]
    np.testing.assert_allclose(ORIENTED.get_deltas(proposal, target).cpu(), [expected], atol=1e-5)


def test_oriented_deltas_never_turn_more_than_45_degrees(device):
    proposals, targets = random_boxes(200, seed=0).to(device), random_boxes(200, seed=1).to(device)
    turns = ORIENTED.get_deltas(proposals, targets)[:, 4] / 10
    assert turns.abs().max() <= math.pi / 4 + 1e-6
