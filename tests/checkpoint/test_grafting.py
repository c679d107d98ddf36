from dataclasses import replace

import numpy as np
import pytest

from fsdet.api.detector import Detector
from fsdet.checkpoint import surgery
from fsdet.checkpoint.grafting import graft, split_heads
from fsdet.checkpoint.model_file import ModelFile, default_thresholds
from fsdet.errors import UserError
from tests.tiny import tiny_config, tiny_model

PIXELS = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)


def found(model, classes):
    return sorted(Detector(model).predict(PIXELS, min_score=0.05, classes=classes).rows())


def with_another_head(base, names, seed):
    """`base`'s backbone under a head of other weights and settings."""
    head = surgery.with_classes(base, names, seed)
    head.config.MODEL.ROI_HEADS.PASSES = 2
    weights = {k: v * 1.1 if k.startswith("roi_heads.") else v for k, v in head.weights.items()}
    return replace(head, weights=weights)


@pytest.fixture(params=["small", "small oriented fgo2d_modules"])
def base(request):
    cfg = tiny_config(request.param)
    return ModelFile(cfg, tiny_model(cfg).state_dict(), default_thresholds(cfg))


def test_each_class_is_found_exactly_as_by_the_last_head_to_know_it(base, tmp_path):
    second = with_another_head(base, ["crane", "Court"], 1)
    graft([base, second], second).save(tmp_path / "model.pth")
    both = ModelFile.load(tmp_path / "model.pth")
    assert both.classes == ("ship", "tank", "court", "airplane", "crane")
    assert both.novel == ("airplane", "crane")
    for head, classes in ((base, ["ship", "tank", "airplane"]), (second, ["court", "crane"])):
        assert found(both, classes) == found(head, classes) != []
    assert (
        found(split_heads(both)[0], ["court"]) == found(base, ["court"]) != found(both, ["court"])
    )


def test_a_head_that_answers_for_nothing_goes(base):
    second, third = (with_another_head(base, ["crane"], seed) for seed in (1, 2))
    model = graft([*split_heads(graft([base, second], second)), third], third)
    assert len(model.config.MODEL.ADDED_HEADS) == 1
    assert found(model, ["crane"]) == found(third, ["crane"]) != found(second, ["crane"])
    with pytest.raises(UserError, match="only `fsdet adapt` can"):
        surgery.randinit(model, ["pier"])
