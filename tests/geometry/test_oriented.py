from itertools import permutations

import cv2
import numpy as np
import pytest
import shapely
import torch

from fsdet.geometry.oriented import area, canonical, from_polygons, hull, to_polygons
from tests.geometry.oriented_helpers import (
    assert_canonical,
    assert_same_rectangles,
    on_each_device,
    random_boxes,
    shapes,
    uniform,
)

pytestmark = on_each_device


def test_a_quarter_turn_takes_the_top_right_corner_to_the_top_left(device):
    boxes = torch.tensor([[10.0, 20, 8, 4, 0], [10, 20, 8, 4, 90]], device=device)
    expected = [[[6, 18], [14, 18], [14, 22], [6, 22]], [[8, 24], [8, 16], [12, 16], [12, 24]]]
    np.testing.assert_allclose(to_polygons(boxes).cpu(), expected, atol=1e-5)


def test_corners_hull_and_area_match_shapely(device):
    boxes = random_boxes(200).to(device)
    expected = shapes(boxes)
    polygons = shapely.polygons(to_polygons(boxes).cpu().numpy())
    assert shapely.hausdorff_distance(polygons, expected).max() < 1e-4
    np.testing.assert_allclose(hull(boxes).cpu(), shapely.bounds(expected), atol=1e-4)
    np.testing.assert_allclose(area(boxes).cpu(), shapely.area(expected), rtol=1e-5)


def test_opencv_reads_a_box_with_the_angle_negated(device):
    boxes = random_boxes(50).to(device)
    corners = [cv2.boxPoints(((x, y), (w, h), -angle)) for x, y, w, h, angle in boxes.tolist()]
    assert_same_rectangles(from_polygons(torch.tensor(np.array(corners), device=device)), boxes)


def test_canonical_keeps_the_rectangle_and_is_settled(device):
    boxes = random_boxes(200).to(device)
    boxes[:8, 4] = torch.tensor([90, -90, 270, -1e-9, -90.00001, 89.99999, 180, 720])
    settled = canonical(boxes)
    assert_canonical(settled)
    assert_same_rectangles(settled, boxes)
    assert torch.equal(canonical(settled), settled)


@pytest.mark.parametrize(("angle", "settled"), [(0, 0), (90, 0), (45, -45), (60, -30), (-150, 30)])
def test_a_square_has_one_angle(device, angle, settled):
    square = torch.tensor([[50.3, 40.7, 21, 21, angle]], device=device)
    assert canonical(square)[0, 4] == settled
    if angle != 45:  # there, rounding the corners may tip it either way
        assert from_polygons(to_polygons(square))[0, 4].item() == pytest.approx(settled, abs=1e-3)


@pytest.mark.parametrize(("scene", "pixels"), [(100, 1e-3), (30_000, 2e-2)])
def test_polygons_round_trip(device, scene, pixels):
    boxes = random_boxes(200, scene=scene).to(device)
    restored = from_polygons(to_polygons(boxes))
    assert_canonical(restored)
    assert_same_rectangles(restored, boxes, pixels)


def quadrilaterals(count):
    """Convex, concave and self-crossing ones."""
    return uniform(count, [0] * 8, [100] * 8, seed=0).view(count, 4, 2)


def test_any_quadrilateral_gets_its_smallest_rectangle(device):
    polygons = quadrilaterals(300)
    boxes = from_polygons(polygons.to(device))
    smallest = [np.prod(cv2.minAreaRect(points)[1]) for points in polygons.numpy()]
    np.testing.assert_allclose(area(boxes).cpu(), smallest, rtol=1e-4)
    assert shapely.distance(shapes(boxes)[:, None], shapely.points(polygons.numpy())).max() < 1e-3


def test_corner_order_does_not_matter(device):
    squares = random_boxes(50, sides=(20, 20))
    polygons = torch.cat([quadrilaterals(100), to_polygons(random_boxes(50)), to_polygons(squares)])
    polygons = torch.cat([polygons, polygons.round()]).to(device)
    for order in permutations(range(4)):
        assert torch.equal(from_polygons(polygons[:, list(order)]), from_polygons(polygons))


def test_a_point_and_a_line_give_empty_boxes(device):
    polygons = torch.tensor([[[3, 4]] * 4, [[1, 0], [1, 6], [1, 2], [1, 6]]], device=device)
    expected = [[3, 4, 0, 0, 0], [1, 3, 6, 0, -90]]
    np.testing.assert_allclose(from_polygons(polygons).cpu(), expected, atol=1e-6)


def test_no_boxes(device):
    boxes = torch.zeros(0, 5, device=device)
    assert from_polygons(to_polygons(boxes)).shape == (0, 5)
    assert hull(boxes).shape == (0, 4)
