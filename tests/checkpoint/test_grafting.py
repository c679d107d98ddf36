import numpy as np
import pytest

from fsdet.api.detector import Detector
from fsdet.checkpoint import surgery
from fsdet.checkpoint.grafting import graft, split_heads
from fsdet.checkpoint.model_file import ModelFile
from fsdet.errors import UserError
from tests.tiny import rcnn_head, untrained

PIXELS = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)


def found(model, classes):
    return sorted(Detector(model).predict(PIXELS, min_score=0.05, classes=classes).rows())


@pytest.fixture(params=["small", "small oriented fgo2d_modules"])
def base(request):
    return untrained(request.param)


def test_each_class_is_found_exactly_as_by_the_last_head_to_know_it(base, tmp_path):
    second = rcnn_head(base, ["crane", "court"], 1)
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
    second, third = (rcnn_head(base, ["crane"], seed) for seed in (1, 2))
    model = graft([*split_heads(graft([base, second], second)), third], third)
    assert len(model.config.MODEL.ADDED_HEADS) == 1
    assert found(model, ["crane"]) == found(third, ["crane"]) != found(second, ["crane"])
    with pytest.raises(UserError, match="only `fsdet adapt` can"):
        surgery.randinit(model, ["pier"])
