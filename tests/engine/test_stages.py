"""One method after another: what each stage takes from the model before it, and what not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from detectron2.config import CfgNode

from fsdet.api import teaching
from fsdet.api.adapting import adapt
from fsdet.api.configuring import fine_tuning_config
from fsdet.api.detector import Detector
from fsdet.checkpoint import dense_weights
from fsdet.checkpoint.grafting import graft
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.checks import lookup
from fsdet.config.defaults import has_rcnn
from fsdet.config.extensions import config_extensions
from fsdet.config.heads import added_configs, class_lists
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.errors import UserError
from fsdet.report.pictures import save_picture
from tests.tiny import COUNTS, DENSE, rcnn_head, untrained, with_rcnn_head

PIXELS = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)


@pytest.fixture
def teach(tmp_path, eager):
    """One step on a box of each class, into a new folder unless one is named."""
    save_picture(PIXELS, tmp_path / "image.png")

    def run(base, classes, method=None, options="", out=None, **more):
        cfg = fine_tuning_config(base, method, f"{DENSE} {options} SOLVER.MAX_ITER 1".split())
        boxes = [[25 * n, 20, 25 * n + 24, 50] for n in range(len(classes))]
        shots = dataset_from_boxes(tmp_path / "image.png", boxes, classes, boxes=cfg.MODEL.BOXES)
        out = tmp_path / (out or str(len(list(tmp_path.iterdir()))))
        adapt(cfg, base, shots, out, **more)
        return ModelFile.load(out / "model.pth")

    return run


def found(model, classes=None):
    return list(Detector(model).predict(PIXELS, min_score=1e-4, classes=classes).rows())


def heads_of(model):
    return [head["CLASS_NAMES"] for head in class_lists(model.config)]


@pytest.mark.parametrize("how", ["dense", "an added R-CNN head", "one that replaced the first"])
def test_hald_after_best_is_hald(teach, how):
    base = untrained()
    if how == "dense":
        model = teach(base, ["crane"])
    else:
        model = with_rcnn_head(base, ["crane"] if "added" in how else list(COUNTS))
    keys = """TEST.MIN_SCORE MODEL.ROI_HEADS.PASSES MODEL.ROI_HEADS.POSITIVE_FRACTION
        MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT INPUT SOLVER"""
    after, alone = (fine_tuning_config(one, "hald") for one in (model, base))
    assert [key for key in keys.split() if lookup(after, key) != lookup(alone, key)] == []


def test_the_rcnn_keeps_its_scale_when_a_dense_head_takes_over_its_first_class(teach):
    model = teach(untrained(), ["Ship"], scale=2.0, relearn=["ship"])
    assert (model.zooms["ship"].scale, model.classes, model.novel) == (2, (*COUNTS,), ("airplane",))
    assert teach(model, list(COUNTS), "hald").zooms["tank"].scale == 1


@pytest.mark.parametrize("is_dense", [True, False])
def test_hald_never_trains_a_class_that_another_head_goes_on_answering(teach, is_dense):
    add = teach if is_dense else with_rcnn_head
    model = add(add(untrained(), ["crane", "pier"]), ["pier"])
    with pytest.raises(UserError, match="one head for pier and crane"):
        teach(model, ["pier"], "hald")
    tuned = teach(model, ["crane"], "hald")
    assert heads_of(tuned) == [[*COUNTS, "crane"], ["pier"]]
    assert found(tuned, ["pier"]) == found(model, ["pier"]) != []
    assert not any(name.startswith("dense.") for name in teach(tuned, ["pier"], "hald").weights)


def test_a_second_head_shares_the_encoder_and_leaves_the_first_as_it_was(teach, monkeypatch):
    first = teach(None, ["crane", "pier"], scale=1.0)
    monkeypatch.setattr(dense_weights, "initial_encoder", lambda _: pytest.fail("It fetched."))
    second = teach(first, ["pier", "buoy"], scale=1.0, options="SEED 1")
    assert heads_of(second)[1:] == [["crane", "pier"], ["buoy", "pier"]]
    torch.testing.assert_close({k: second.weights[k] for k in first.weights}, first.weights)
    assert all(name.startswith("dense.heads.1.") for name in second.weights.keys() - first.weights)
    assert found(second, ["crane"]) == found(first, ["crane"]) != []
    assert found(second, ["pier"]) != found(first, ["pier"])
    with pytest.raises(UserError, match="shares their encoder"):
        teach(first, ["buoy"], options="MODEL.DENSE.TRUNKS ['resnet10t']")
    with pytest.raises(UserError, match=r"fine-tunes an R-CNN, and .* has none"):
        teach(first, ["buoy"], "hald")


def test_a_head_or_rcnn_that_is_left_with_no_class_goes(teach):
    base = untrained("small", "INPUT.MIN_SIZE_TEST 64 INPUT.TILE.SIZE 0 INPUT.TILE.SCALES (1,2)")
    model = teach(teach(teach(base, ["crane"]), ["pier"], scale=2.0), ["crane"])
    assert heads_of(model) == [list(COUNTS), ["pier"], ["crane"]]
    alone = teach(model, list(COUNTS), relearn=list(COUNTS), scale=1.0)
    assert not has_rcnn(alone.config) and all(name.startswith("dense.") for name in alone.weights)
    assert found(alone, ["pier"]) == found(model, ["pier"]) != []


@pytest.mark.parametrize(
    ("labels", "relearn", "taught"),
    [
        ({"crane": 1, "Ship": 10, "airplane": 9}, [], ["crane"]),
        ({"crane": 1, "Ship": 10, "airplane": 10}, [], ["airplane", "crane"]),
        ({"Ship": 3, "tank": 3}, ["ship"], ["Ship"]),
        ({"Ship": 3}, [], r"Ship \(3 here, 500 before\).* pass --relearn Ship\.$"),
        ({"crane": 3}, ["ship"], "no class 'ship'"),
    ],
)
def test_a_known_class_is_replaced_only_from_as_many_labels_or_on_purpose(
    tmp_path, labels, relearn, taught
):
    save_picture(PIXELS, image := tmp_path / "image.png")
    names = [name for name, count in labels.items() for _ in range(count)]
    shots = dataset_from_boxes(image, [[n, 0, n + 9, 9] for n in range(len(names))], names)
    if isinstance(taught, str):
        with pytest.raises(UserError, match=taught):
            teaching.classes_to_teach(untrained(), shots, relearn)
    else:
        assert sorted(teaching.classes_to_teach(untrained(), shots, relearn)) == taught


def test_a_resume_is_refused_for_a_base_with_other_heads(teach):
    teach(base := untrained(), ["crane"], out="run")
    with pytest.raises(UserError, match=r"the model (and options )?changed"):
        teach(teach(base, ["pier"]), ["crane"], out="run", resume=True)


def test_best_resumes_by_starting_again_unless_it_has_finished(teach, tmp_path, monkeypatch):
    whole = teach(None, ["crane"], out="whole")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(teaching, "Teacher", lambda *_: 1 / 0)
        teach(None, ["crane"], out="cut")
    with pytest.raises(UserError, match="the data changed"):
        teach(None, ["crane"], out="cut", resume=True, scale=2.0)
    again = teach(None, ["crane"], out="cut", resume=True)
    torch.testing.assert_close(again.weights, whole.weights, rtol=0, atol=0)
    monkeypatch.setattr(teaching, "load_encoder", lambda *_: pytest.fail("It taught again."))
    assert teach(None, ["crane"], out="cut", resume=True).history == whole.history


def test_an_added_rcnn_head_keeps_its_value_of_an_imported_key(teach):
    config_extensions.append(lambda cfg: cfg.MODEL.update(MINE=CfgNode({"LIFT": 0.0})))
    try:
        head = rcnn_head(base := untrained(), ["crane"])
        head.config.MODEL.MINE.LIFT = 5.0
        model = teach(graft([base, head], head), ["pier"])
    finally:
        config_extensions.pop()
    heads = [model.config, *added_configs(model.config)]
    assert [head.MODEL.MINE.LIFT for head in heads] == [0, 5]


def test_a_head_is_not_kept_without_its_module(teach):
    config = (base := untrained()).config.clone()
    config.MODEL.ROI_HEADS.OUTPUT_LAYER, config.MODEL.IMPORTS = "TheirLayers", ["theirs"]
    with pytest.raises(UserError, match="pass it with --import"):
        teach(replace(base, config=config), ["crane"])


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ("small tfa_cos fgo2d_modules", ""),
        ("small", "INPUT.MIN_SIZE_TRAIN 64 INPUT.MIN_SIZE_TEST 64 INPUT.TILE.SIZE 0"),
        (
            "small oriented",
            "MODEL.RPN.ACROSS_LEVELS True MODEL.ROI_HEADS.TOP_CLASS_ONLY True "
            "MODEL.ROI_BOX_HEAD.POOLER_TYPE EdgeToEdge",
        ),
    ],
    ids=["cosine with CBC", "resizing", "as oriented-det"],
)
def test_best_leaves_any_kind_of_base_as_it_was(teach, files, options):
    base = with_rcnn_head(untrained(files, options), ["pier"])
    model = teach(base, ["crane"])
    assert found(model, base.classes) == found(base) != []
    assert found(model, ["crane"])
