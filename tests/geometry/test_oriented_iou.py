import numpy as np
import pytest
import torch

from fsdet.geometry import oriented_iou
from fsdet.geometry.oriented_iou import paired_iou, pairwise_iou
from tests.geometry.oriented_helpers import (
    on_each_device,
    random_boxes,
    shapely_iou,
    shapes,
    uniform,
)

pytestmark = on_each_device

COUNT = 150


def nudged(boxes, share):
    """The boxes with each number changed by up to `share` of the short side, or of a radian."""
    short = boxes[:, 2:4].amin(dim=1)
    scale = torch.stack([short, short, short, short, torch.full_like(short, 57)], dim=1)
    return boxes + scale * uniform(len(boxes), [-share] * 5, [share] * 5, seed=1)


def slid(boxes, lengths):
    """The boxes moved along their own w axis by so many times w."""
    distance, radians = lengths * boxes[:, 2], boxes[:, 4].deg2rad()
    moved = boxes.clone()
    moved[:, 0] += distance * radians.cos()
    moved[:, 1] -= distance * radians.sin()
    return moved


BOXES = {
    "ordinary": random_boxes(COUNT),
    "on a grid": (random_boxes(COUNT) / torch.tensor([5, 5, 5, 5, 90])).round()
    * torch.tensor([5, 5, 5, 5, 90]),
    "square": random_boxes(COUNT, sides=(20, 20)),
    "thin": uniform(COUNT, [0, 0, 500, 0.05, -180], [100, 100, 2000, 1, 180], seed=0),
    "tiny": random_boxes(COUNT, sides=(0.01, 0.1)),
    "far away": random_boxes(COUNT) + torch.tensor([25_000, 40_000, 0, 0, 0]),
}
PARTNERS = {
    "equal": lambda boxes: boxes,
    "turned 180": lambda boxes: boxes + torch.tensor([0, 0, 0, 0, 180]),
    "sides swapped": lambda boxes: boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, 90]),
    "crossed": lambda boxes: boxes + torch.tensor([0, 0, 0, 0, 90]),
    "nested": lambda boxes: boxes * torch.tensor([1, 1, 0.5, 0.25, 1]),
    "touching": lambda boxes: slid(boxes, 1),
    "half way along": lambda boxes: slid(boxes, 0.5),
    "nearly equal": lambda boxes: nudged(boxes, 1e-5),
    "similar": lambda boxes: nudged(boxes, 0.4),
    "unrelated": lambda boxes: boxes.roll(1, 0),
}


@pytest.mark.parametrize("partner", PARTNERS)
@pytest.mark.parametrize("kind", BOXES)
def test_hard_pairs_match_shapely(device, kind, partner):
    a, b = BOXES[kind].to(device), PARTNERS[partner](BOXES[kind]).to(device)
    expected = shapely_iou(shapes(a), shapes(b))
    for iou in (paired_iou(a, b), paired_iou(b, a), pairwise_iou(a, b).diagonal()):
        np.testing.assert_allclose(iou.cpu(), expected, rtol=0, atol=1e-5)
        assert ((iou >= 0) & (iou <= 1)).all()


def test_known_pairs(device):
    a = torch.tensor([[160, 153, 230, 23, -37], [1010.5, 860, 12.21, 48.83, 55.01]], device=device)
    b = torch.tensor([[190, 127, 80, 21, -46], [1022, 870.5, 10.82, 43.27, 56.31]], device=device)
    assert paired_iou(a, b).tolist() == [0, pytest.approx(0.37, abs=0.005)]


def test_a_scene_in_many_pieces_matches_shapely(device, monkeypatch):
    monkeypatch.setattr(oriented_iou, "_HULL_TESTS_AT_ONCE", 500)
    monkeypatch.setattr(oriented_iou, "_EXACT_PAIRS_AT_ONCE", 30)
    a, b = random_boxes(90, seed=0, scene=200), random_boxes(70, seed=1, scene=200)
    iou = pairwise_iou(a.to(device), b.to(device)).cpu().numpy()
    expected = shapely_iou(shapes(a)[:, None], shapes(b))
    np.testing.assert_allclose(iou, expected, rtol=0, atol=1e-6)
    assert np.array_equal(iou == 0, expected == 0)


def test_mixed_precision_changes_nothing(device):
    a, b = random_boxes(40, seed=0).to(device).bfloat16(), random_boxes(40, seed=1).to(device)
    with torch.autocast(device, torch.bfloat16):
        iou = pairwise_iou(a, b)
    assert iou.dtype == torch.float32
    assert torch.equal(iou, pairwise_iou(a.float(), b))


def test_empty_and_broken_boxes_overlap_nothing(device):
    sound = torch.tensor([[5.0, 5, 4, 4, 0]], device=device)
    broken = [[5, 5, 0, 0, 0], [5, 5, 3, 0, 30], [5, 5, np.inf, 4, 0], [np.nan, 5, 4, 4, 0]]
    broken = torch.tensor(broken, device=device)
    assert not pairwise_iou(broken, torch.cat([sound, broken])).any()
    assert not paired_iou(broken, broken).any()


def test_no_boxes(device):
    some, none = random_boxes(3).to(device), torch.zeros(0, 5, device=device)
    assert pairwise_iou(some, none).shape == (3, 0)
    assert pairwise_iou(none, some).shape == (0, 3)
    assert paired_iou(none, none).shape == (0,)
