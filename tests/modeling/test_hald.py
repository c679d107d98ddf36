"""HALD-FSOD's equations on worked examples. The whole loss is held to stock elsewhere."""

import math

import pytest
import torch
import torch.nn.functional as F

from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.model_file import set_classes
from fsdet.config import get_config
from fsdet.config.loading import merge_file
from fsdet.engine.solver import build_optimizer
from fsdet.modeling.classifier import Classifier
from fsdet.modeling.hald.amecc import AsymmetricMargin
from fsdet.modeling.hald.ladcw import LossAwareWeights
from fsdet.modeling.output_layers import CosineSimOutputLayers
from tests.tiny import tiny_config, tiny_model


def test_cosine_logits_ignore_both_lengths():
    layer = CosineSimOutputLayers(tiny_config("small hald"), features=2)
    layer.cls_score.weight.data = torch.tensor([[3.0, 0], [0, 0.5], [-2, 0], [3, 4], [4, -3]])
    logits = layer.classify(torch.tensor([[6.0, 8.0], [0, 0]]))
    assert logits.tolist() == [pytest.approx([12, 16, -12, 20, 0], abs=1e-3), [0] * 5]


def test_the_margin_comes_off_every_novel_class_whatever_its_place():
    margin = AsymmetricMargin([True, False, True], margin=0.2, scale=20)
    assert margin(torch.full((2, 4), 10.0)).tolist() == [[6, 10, 6, 10]] * 2


def test_the_margin_is_in_the_loss_and_not_in_the_scores():
    cfg = tiny_config("small hald", "MODEL.LADCW.ENABLED False")
    classifier, layer = Classifier(cfg), CosineSimOutputLayers(cfg, 32)
    features, labels = torch.randn(5, 32), torch.arange(5)
    logits = layer.classify(features)
    assert torch.equal(classifier(layer, features), logits)
    expected = F.cross_entropy(logits - torch.tensor([0, 0, 0, 4, 0]), labels)
    assert classifier.losses(layer, features, labels)["loss_cls"].item() == pytest.approx(
        expected.item()
    )


def test_class_weights_after_one_batch():
    # Mean losses 4, 1 and 1, so ratios 2, 0.5 and 0.5; clamped, and a tenth of the way from 1.
    weighting = LossAwareWeights(classes=2, momentum=0.9, max_weight=3)
    weights = weighting(torch.tensor([3.0, 5, 1, 1]), torch.tensor([0, 0, 1, 2]))
    assert weights.tolist() == pytest.approx([1.1, 1.1, 1, 1], abs=1e-4)


@pytest.mark.parametrize(("momentum", "expected"), [(1.0, 1.0), (0.0, 3.0)])
def test_class_weights_at_the_ends_of_the_momentum(momentum, expected):
    weighting = LossAwareWeights(classes=9, momentum=momentum, max_weight=3)
    weights = weighting(torch.tensor([2.0], requires_grad=True), torch.tensor([4]))
    assert weights.tolist() == [expected]
    assert not weights.requires_grad
    assert weighting.weights.isfinite().all()


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ("small hald", "", {"proposal_generator": 1, "box_head": 0.1, "box_predictor": 1}),
        ("small tfa_cos", "", {"box_predictor": 1}),
        (
            "small",
            "MODEL.BACKBONE.FREEZE True MODEL.ROI_HEADS.FREEZE_FEAT True",
            {"proposal_generator": 1, "box_predictor": 1},
        ),
    ],
)
def test_each_part_learns_at_its_own_rate_or_is_not_in_the_optimiser(files, options, expected):
    cfg = tiny_config(files, options)
    model = tiny_model(cfg)
    part = {
        p: name.removeprefix("roi_heads.").split(".")[0] for name, p in model.named_parameters()
    }
    groups = build_optimizer(cfg, model).param_groups
    rates = {(part[p], group["multiplier"]) for group in groups for p in group["params"]}
    assert rates == set(expected.items())
    assert {part[p] for p in model.parameters() if p.requires_grad} == expected.keys()


def parameters(*files):
    cfg = get_config()
    for name in files:
        merge_file(cfg, name)
    cfg.MODEL.DEVICE = "cpu"
    set_classes(cfg, {str(number): number for number in range(20)}, ())
    return sum(math.prod(p.shape) for p in build_model(cfg).parameters()) / 1e6


def test_the_papers_parameter_counts():
    assert parameters("dior/hald") == parameters("r101", "tfa_cos") == pytest.approx(60.19, abs=0.2)
    baseline = parameters("mar20/baseline")
    assert baseline == pytest.approx(41.14, abs=0.2)
    assert 0 < parameters("mar20/fgo2d") - baseline <= 0.49
