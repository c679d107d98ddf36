"""FGO²D's equations against plain loops written from the paper."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fsdet.data.long_tail import tail_classes
from fsdet.geometry.pyramid import Pyramid
from fsdet.modeling.classifier import Classifier
from fsdet.modeling.fgo2d.cbc import ClassBalanceCorrection, InverseFrequencyWeights
from fsdet.modeling.fgo2d.ecl import ContrastiveLoss
from fsdet.modeling.fgo2d.rgam import HybridAttention, principal_directions, relevance_pool
from fsdet.modeling.output_layers import OUTPUT_LAYER_REGISTRY
from tests.tiny import tiny_config

COUNTS, IS_TAIL = [500, 400, 300, 40, 10], [False, False, False, True, True]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(9, 16), (16, 9)])
def test_relevance_pooling_equals_the_svd_component_by_component(shape):
    cells = torch.randn(shape) + torch.randn(shape[1])
    u, sigma, vt = np.linalg.svd(cells.T.double().numpy(), full_matrices=False)
    kept = 1 + np.argmax(np.cumsum(sigma) / sigma.sum() >= 0.95)
    assert kept < len(sigma)
    expected = 0
    for k in range(kept):
        z = (sigma[k] * np.outer(u[:, k], vt[k])).mean(axis=1)
        expected += (1 - (z - z.min()) / (z.max() - z.min())) * z
    assert relevance_pool(cells[None], 0.95)[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_with_every_component_and_no_weighting_it_is_average_pooling():
    cells = torch.randn(3, 9, 16)
    basis, means = principal_directions(cells, energy=1.0), cells.mean(dim=1)
    torch.testing.assert_close((basis * (means[:, None] @ basis)).sum(2), means, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "cells", [torch.zeros(1, 9, 16), torch.full((1, 9, 16), 3.0), torch.eye(9)[None]]
)
def test_flat_tiles_and_equal_singular_values_have_finite_gradients(cells):
    cells = cells.clone().requires_grad_()
    pooled = relevance_pool(cells, 0.95)
    pooled.square().sum().backward()
    assert pooled.isfinite().all()
    assert cells.grad.abs().max() < 1e3


def test_the_gate_starts_as_the_identity_and_never_reads_padding():
    attention = HybridAttention(levels=1, grid=3, kernel=5, energy=0.95)
    table = torch.randn(8, 8, 16)

    def gated(values):
        pyramid = Pyramid(values.view(64, 16), ((8, 8),), (4,))
        return attention(pyramid, (24, 20)).table.view(8, 8, 16)[:6, :5]

    assert torch.equal(gated(table), table[:6, :5])
    for kernel in attention.parameters():
        kernel.data.normal_()
    repadded = F.pad(table[:6, :5], (0, 0, 0, 3, 0, 2), value=99)
    assert torch.equal(gated(table), gated(repadded))
    assert not torch.allclose(gated(table), table[:6, :5], atol=0.1)


def test_tail_is_below_the_mean_and_keeps_its_members_through_fine_tuning():
    base = {"a": 100, "b": 40, "c": 10}
    assert tail_classes(base) == {"b", "c"}
    assert tail_classes(base | {"x": 1, "y": 500}, novel=["x", "y"]) == {"b", "c", "x", "y"}
    assert tail_classes({"a": 7, "b": 7}) == set()


def seen_cbc(counts=COUNTS, is_tail=IS_TAIL):
    cbc = ClassBalanceCorrection(counts, is_tail, features=8, rho=0, momentum=0.9)
    cbc.update(torch.randn(30, 8), torch.arange(30) % 6)
    return cbc


@pytest.mark.parametrize("layer", ["FastRCNNOutputLayers", "CosineSimOutputLayers"])
def test_reinforcement_and_translation_loss_roi_by_roi(layer):
    predictor = OUTPUT_LAYER_REGISTRY.get(layer)(
        tiny_config("small", "MODEL.ROI_HEADS.COSINE_SCALE 5"), 8
    )
    predictor.cls_score = torch.nn.Linear(8, 6, bias=predictor.has_bias)
    cbc, features, labels = seen_cbc(), 3 * torch.randn(12, 8), torch.arange(12) % 6
    cbc.gain.data.uniform_(1, 3)
    heads = [mean / mean.norm() for mean in cbc.means[:3]]

    expected, loss = predictor.classify(features).detach(), 0
    for i, f in enumerate(features):
        d = [((f / f.norm() - head) ** 2).sum() for head in heads]
        near = [j for j in range(3) if d[j] <= sum(d) / 3]
        distinctive = sum(f / f.norm() - heads[j] for j in near) / len(near)
        similarity = sum(sum(d) / 3 - d[j] for j in near) / len(near)
        for c in (3, 4):
            z = f + f.norm() * cbc.gain[c] * (500 - COUNTS[c]) / 490 * similarity * distinctive
            expected[i, c] = predictor.classify(z[None])[0, c]
        if labels[i] in (3, 4):
            loss += 1 / (min(d) + sum(d) / 3 + 0.01) / 12
    torch.testing.assert_close(cbc.classify(predictor, features, cbc.shift(features)), expected)
    torch.testing.assert_close(cbc.loss(features, labels), loss)


def test_a_class_mean_is_set_on_first_sight_and_then_follows():
    cbc = ClassBalanceCorrection([9, 1], [False, True], features=2, rho=0, momentum=0.9)
    assert cbc.loss(torch.ones(1, 2), torch.tensor([1])) == 0
    assert not cbc.shift(torch.ones(1, 2)).any()
    cbc.update(torch.tensor([[5.0, 0], [7, 7]]), torch.tensor([0, 2]))
    cbc.update(torch.tensor([[0.0, 2]]), torch.tensor([0]))
    assert cbc.means.flatten().tolist() == pytest.approx([0.9, 0.1, 0, 0])
    assert cbc.seen.tolist() == [True, False]


def test_equal_counts_change_nothing():
    cbc, features = seen_cbc([5] * 5, [False] * 5), torch.randn(6, 8)
    predictor = OUTPUT_LAYER_REGISTRY.get("FastRCNNOutputLayers")(tiny_config(), 8)
    predictor.cls_score = torch.nn.Linear(8, 6)
    logits = cbc.classify(predictor, features, cbc.shift(features))
    torch.testing.assert_close(logits, predictor.classify(features))
    assert cbc.loss(features, torch.arange(6)) == 0


def test_permuting_labels_changes_no_logit():
    cfg = tiny_config("small fgo2d_modules")
    predictor = OUTPUT_LAYER_REGISTRY.get("FastRCNNOutputLayers")(cfg, 32)
    earlier, features, labels = torch.randn(20, 32), torch.randn(20, 32), torch.arange(20) % 5
    seen = []
    for batch_labels in (labels, labels.roll(1)):
        classifier = Classifier(cfg)
        classifier.losses(predictor, earlier, labels)
        classifier.register_forward_hook(lambda _, __, logits: seen.append(logits))
        classifier.losses(predictor, features, batch_labels)
    assert torch.equal(*seen)
    assert not torch.allclose(seen[0], predictor.classify(features))


def test_inverse_frequency_weights():
    weights = InverseFrequencyWeights([30, 10])(None, torch.tensor([0, 1, 2]))
    assert weights.tolist() == pytest.approx([2 / 3, 2, 1])


@pytest.mark.parametrize(
    ("form", "pull", "push"),
    [("enhanced", "head", "other_classes"), ("enhanced", "tail", "all"), ("plain", "head", "all")],
)
def test_contrastive_losses_pair_by_pair(form, pull, push):
    z, labels = torch.randn(8, 6), [0, 0, 0, 1, 1, 3, 3, 4]  # the last has no positive
    expected = 0
    for i, own in enumerate(labels):
        sim = {j: F.cosine_similarity(z[i], z[j], dim=0).item() / 0.1 for j in range(8) if j != i}
        positives = [s for j, s in sim.items() if labels[j] == own]
        pushed = [s for j, s in sim.items() if push == "all" or labels[j] != own]
        n = COUNTS[own]
        v = n * math.log(1 + n) / (500 * math.log(501))
        v = v if pull == "head" else 1 - v
        if form == "enhanced":
            expected += math.log(1e-8 + sum(map(math.exp, pushed))) / math.sqrt(n)
        if positives and form == "enhanced":
            expected += math.log(1e-8 + sum(math.exp(-s * v) for s in positives)) / len(positives)
        elif positives:
            ratio = sum(map(math.exp, positives)) / sum(map(math.exp, pushed))
            expected -= math.log(ratio) / len(positives)
    loss = ContrastiveLoss(COUNTS, 6, 0.1, form, pull, push).contrast(z, torch.tensor(labels))
    assert loss.item() == pytest.approx(expected / 8, rel=1e-4)


def test_ecl_alone_tightens_head_and_tail_classes():
    ecl = Classifier(tiny_config("small fgo2d_modules")).ecl
    labels = torch.tensor([0] * 12 + [1] * 8 + [2] * 4 + [3] * 3)
    z = (torch.randn(4, 16)[labels] + torch.randn(len(labels), 16)).requires_grad_()

    def tightness(c):
        units = F.normalize(z[labels == c], dim=1)
        return (units @ units.T)[~torch.eye(len(units), dtype=torch.bool)].mean().item()

    before, optimizer = list(map(tightness, range(4))), torch.optim.Adam([z], lr=0.05)
    for _ in range(200):
        optimizer.zero_grad()
        ecl.contrast(z, labels).backward()
        optimizer.step()
    assert max(before) < 0.7
    assert min(map(tightness, range(4))) > 0.9
