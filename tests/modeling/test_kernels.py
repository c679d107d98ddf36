import pytest
import torch
import torch.nn.functional as F

from fsdet.modeling import winograd
from fsdet.modeling.kernels import FusedConv
from tests.tiny import DEVICES

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.mark.parametrize("shape", [(1, 40, 40), (2, 41, 58), (1, 3, 1300), (1, 103, 70)])
@pytest.mark.parametrize(("bias", "relu"), [(True, True), (False, False)])
def test_winograd_equals_the_direct_sum_in_float64(shape, bias, relu):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(128, 136, 3, padding=1, bias=bias).requires_grad_(False)
    x = torch.randn(shape[0], 128, *shape[1:])
    assert winograd.pays(conv, x)
    expected = F.conv2d(
        x.double(), conv.weight.double(), conv.bias.double() if bias else None, padding=1
    )
    shortcut = torch.randn(expected.shape) if relu else None
    expected = (expected + shortcut).relu() if relu else expected
    found = FusedConv(conv, relu=relu)(x, shortcut)
    assert (found - expected).abs().max() < 3e-5 * expected.abs().max()


def test_kept_weights_follow_a_fused_optimiser():
    conv, x = torch.nn.Conv2d(4, 4, 3), torch.randn(1, 4, 8, 8)
    fused, optimizer = FusedConv(conv), torch.optim.SGD(conv.parameters(), lr=1, fused=True)
    conv(x).sum().backward()
    with torch.no_grad():
        fused(x)
        optimizer.step()
        torch.testing.assert_close(fused(x), conv(x), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("has_shortcut", [False, True])
@pytest.mark.parametrize(("kernel", "is_mixed"), [(1, False), (3, False), (1, True), (3, True)])
def test_values_and_gradients_equal_the_unfused_layers(kernel, is_mixed, has_shortcut, device):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(64, 64, kernel, padding=kernel // 2).to(device)
    x, shortcut, incoming = torch.randn(3, 2, 30, 40, 64, device=device).movedim(-1, 2)
    inputs = [x.requires_grad_(), *conv.parameters(), *[shortcut.requires_grad_()] * has_shortcut]
    with torch.autocast(device, torch.bfloat16, is_mixed):
        expected = (conv(x) + has_shortcut * shortcut).relu()
        [torch.full_like(x, torch.nan) for _ in range(9)]  # which the output's memory may then hold
        found = FusedConv(conv, relu=True)(x, shortcut if has_shortcut else None).float()
    ours, theirs = ([y, *torch.autograd.grad(y, inputs, incoming)] for y in (found, expected))
    for one, other in zip(ours, theirs, strict=True):  # rounding tips some values over zero
        assert (one - other).norm() < (0.1 if is_mixed else 0.03) * other.norm()
