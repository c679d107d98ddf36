import pytest
import torch
from torchvision.ops import batched_nms

from fsdet.geometry.suppression import best_survivors
from tests.tiny import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("most", [20, 5000])
@pytest.mark.parametrize("counts", [[1], [300, 1, 77], [2000, 507]])
def test_the_survivors_are_torchvisions(counts, most, device):
    torch.manual_seed(0)
    corners = torch.rand(sum(counts), 2) * 40
    hulls = torch.cat([corners, corners + 20 + torch.rand(sum(counts), 2) * 20], dim=1)
    hulls[3::7] = 0
    scores = torch.cat([torch.rand(count).sort(descending=True).values for count in counts])
    groups, (real,) = torch.repeat_interleave(torch.tensor(counts)), hulls.any(dim=1).nonzero().T
    expected = real[batched_nms(hulls[real], scores[real], groups[real], 0.6)][:most]
    best, kept = best_survivors(hulls.to(device), scores.to(device), counts, 0.6, most)
    assert best[kept].tolist() == expected.tolist()
