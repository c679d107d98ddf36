import pytest
import torch

from fsdet.checkpoint import surgery
from fsdet.checkpoint.building import build_model, restore_model
from fsdet.checkpoint.model_file import ModelFile, set_classes
from fsdet.errors import UserError
from tests.tiny import tiny_config

SCORE, BOX = (f"roi_heads.box_predictor.{layer}.weight" for layer in ("cls_score", "bbox_pred"))


def model_of(classes, files="small", seed=0):
    cfg = tiny_config(files, f"SEED {seed}")
    set_classes(cfg, dict.fromkeys(classes, 5), ())
    return ModelFile(cfg, build_model(cfg).state_dict())


def test_randinit_keeps_known_rows_and_background_last():
    base = model_of(["ship", "storage tank"])
    grown = surgery.randinit(base, ["airplane", "Storage_Tank", "bridge", "ship"])
    assert (grown.classes, grown.novel) == (
        ("ship", "storage tank", "airplane", "bridge"),
        ("airplane", "bridge"),
    )
    assert torch.equal(grown.weights[SCORE][[0, 1, 4]], base.weights[SCORE])
    assert torch.equal(grown.weights[BOX][:8], base.weights[BOX])
    assert grown.weights[SCORE][2:4].std().item() == pytest.approx(0.01, rel=0.3)
    assert torch.equal(
        surgery.randinit(base, ["bridge"]).weights[SCORE][2], grown.weights[SCORE][3]
    )


@pytest.mark.parametrize("files", ["small", "small hald", "small oriented fgo2d_modules"])
def test_any_number_of_classes_gives_a_model_that_loads(files):
    grown = surgery.randinit(model_of(["ship"], files), [f"type {n}" for n in range(100)])
    assert restore_model(grown, grown.config).roi_heads.box_predictor.cls_score.out_features == 102


def test_combine_takes_rows_by_name_where_classes_interleave():
    base, donor = model_of(["b", "d"]), model_of(["c", "B", "a"], seed=1)
    both = surgery.combine(base, donor)
    assert both.classes == ("b", "d", "c", "a")
    assert torch.equal(both.weights[SCORE][[0, 1, 4]], base.weights[SCORE])
    assert torch.equal(both.weights[SCORE][2:4], donor.weights[SCORE][[0, 2]])
    assert torch.equal(both.weights[BOX][12:], donor.weights[BOX][8:])
    with pytest.raises(UserError, match="no class that"):
        surgery.combine(base, base)


def test_remove_leaves_a_model_that_must_be_trained():
    removed = surgery.remove(model_of(["ship"]))
    assert not any("predictor" in name for name in removed.weights)
    with pytest.raises(UserError, match="predictor removed"):
        restore_model(removed, removed.config)
