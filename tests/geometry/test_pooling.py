import pytest
import torch
import torch.nn.functional as F
from detectron2.modeling.poolers import ROIPooler

from fsdet.geometry.kinds import BOX_KINDS
from fsdet.geometry.oriented import to_polygons
from fsdet.geometry.pooling import pool
from fsdet.geometry.pyramid import Pyramid
from tests.tiny import DEVICES

STRIDES = (4, 8, 16, 32)
SHAPES = tuple((320 // stride, 448 // stride) for stride in STRIDES)


def maps_and_pyramid(device):
    torch.manual_seed(0)
    maps = [torch.randn(1, 5, *shape, requires_grad=True) for shape in SHAPES]
    table = torch.cat([level[0].flatten(1).T for level in maps])
    return maps, Pyramid(table.to(device), SHAPES, STRIDES)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("samples", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "stock"), [("upright", "ROIAlignV2"), ("oriented", "ROIAlignRotated")]
)
def test_values_and_gradients_equal_detectron2s(name, stock, samples, device):
    maps, pyramid = maps_and_pyramid(device)
    kind = BOX_KINDS[name]
    # From under a pixel to past every edge, and so on every level.
    sides = 700 ** torch.rand(200, 2) - 0.5
    turned = torch.cat([torch.rand(200, 2) * 500 - 30, sides, torch.rand(200, 1) * 360], dim=1)
    boxes = kind.from_polygons(to_polygons(turned))

    found = pool(pyramid, boxes.to(device), kind, 4, 7, samples).permute(0, 3, 1, 2).cpu()
    expected = ROIPooler(7, [1 / s for s in STRIDES], samples, stock)(maps, [kind.container(boxes)])
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)
    incoming = torch.randn_like(expected)
    ours, theirs = (torch.autograd.grad(pooled, maps, incoming) for pooled in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_no_boxes_pool_to_nothing():
    _, pyramid = maps_and_pyramid("cpu")
    assert pool(pyramid, torch.empty(0, 4), BOX_KINDS["upright"], 4, 7, 0).shape == (0, 7, 7, 5)


@pytest.mark.parametrize("device", DEVICES)
def test_patches_are_what_a_padded_convolution_reads(device):
    maps, pyramid = maps_and_pyramid(device)
    unfolded = torch.cat([F.unfold(level, 3, padding=1)[0].T for level in maps])
    expected = unfolded.view(-1, 5, 9).mT.flatten(1)
    assert torch.equal(pyramid.patches(torch.arange(len(expected), device=device)).cpu(), expected)


def test_edge_to_edge_pooling_equals_grid_sample():
    generator, kind = torch.Generator().manual_seed(0), BOX_KINDS["oriented"]
    level = torch.randn(1, 3, 10, 14, generator=generator)
    boxes = torch.rand(50, 5, generator=generator) * torch.tensor([56, 40, 30, 30, 180])
    pyramid = Pyramid(level[0].flatten(1).T.contiguous(), ((10, 14),), (4,))
    corners = kind.to_polygons(boxes)[:, [0, 1, 3, 2]].mT.unflatten(2, (2, 2))
    points = F.interpolate(corners, 7, mode="bilinear", align_corners=True)
    grid = points.permute(0, 2, 3, 1) / torch.tensor([28, 20]) - 1
    expected = F.grid_sample(level.expand(50, -1, -1, -1), grid, align_corners=False)
    pooled = pool(pyramid, boxes, kind, levels=1, bins=7, samples=2, edge_to_edge=True)
    torch.testing.assert_close(pooled, expected.permute(0, 2, 3, 1), atol=1e-4, rtol=0)
