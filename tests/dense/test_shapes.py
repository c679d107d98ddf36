import numpy as np
import pytest
import shapely
import torch
from torchvision.ops import box_iou

from fsdet.dense import shapes
from fsdet.dense.head import _decode_turn, encode_turn


@pytest.fixture
def clouds():
    """Slim clouds of points at every angle."""
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(50, 12, 2, generator=generator) * torch.tensor([80, 25])
    angles = torch.rand(50, generator=generator) * 7
    turns = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], dim=1)
    return points @ turns.view(-1, 2, 2) + 200


def iou(one, other):
    return shapely.area(shapely.intersection(one, other)) / shapely.area(shapely.union(one, other))


def test_boxes_and_outlines_are_shapelys(clouds):
    found, points = shapes.around_points(clouds), shapely.multipoints(clouds.numpy())
    np.testing.assert_allclose(shapes.upright_boxes(found), shapely.bounds(points), atol=1e-3)
    outlines = shapely.convex_hull(shapely.multipoints(shapes.outlines(found, step=1).numpy()))
    assert iou(outlines, shapely.convex_hull(points)).min() > 0.9
    frames = shapes.tightest_frames(found)
    corners = shapes.corners(shapes.boxes_in_frames(found[:, None], frames)[:, 0], frames)
    rectangles = shapely.polygons(corners.numpy())
    assert shapely.contains(shapely.buffer(rectangles, 0.01), points).all()
    assert (shapely.area(rectangles) < 1.07 * shapely.area(shapely.oriented_envelope(points))).all()
    assert shapely.is_ccw(shapely.get_exterior_ring(rectangles)).all()  # clockwise with y down


def test_an_ellipse_fills_its_box_and_iou_is_torchvisions(clouds):
    boxes = shapes.upright_boxes(shapes.around_points(clouds))
    ellipses = shapes.ellipses_in(boxes)
    torch.testing.assert_close(shapes.upright_boxes(ellipses), boxes)
    areas = shapely.area(shapely.polygons(shapes.outlines(ellipses).numpy()))
    np.testing.assert_allclose(areas, (boxes[:, 2:] - boxes[:, :2]).prod(1) * np.pi / 4, rtol=0.03)
    torch.testing.assert_close(shapes.paired_iou(boxes[:, None], boxes), box_iou(boxes, boxes))


@pytest.mark.parametrize("short", [10.0, 38.0, 40.0])
def test_a_turned_box_survives_the_heads_coding(short):
    degrees = torch.arange(0, 180, 12.5)
    turn = encode_turn(
        torch.full_like(degrees, 40), torch.full_like(degrees, short), degrees.deg2rad()
    )
    found, frames = _decode_turn(turn, torch.tensor([[90.0, 40, 110, 60]]).expand(len(turn), 4))
    corners = shapes.corners(shapes.boxes_in_frames(found[:, None], frames)[:, 0], frames)
    flat = shapely.box(80, 50 - short / 2, 120, 50 + short / 2)
    wanted = [shapely.affinity.rotate(flat, angle) for angle in degrees.tolist()]
    assert iou(shapely.polygons(corners.numpy()), wanted).min() > 0.99
