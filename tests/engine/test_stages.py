"""One method after another: what each stage takes from the model before it, and what not."""

from dataclasses import replace

import numpy as np
import pytest
from detectron2.config import CfgNode

from fsdet.api.configuring import fine_tuning_config
from fsdet.api.detector import Detector
from fsdet.api.training import adapt
from fsdet.checkpoint.model_file import ModelFile, default_thresholds
from fsdet.config.checks import lookup
from fsdet.config.extensions import config_extensions
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.errors import UserError
from fsdet.modeling.added_heads import added_configs
from fsdet.report.pictures import save_picture
from tests.tiny import COUNTS, TINY, tiny_config, tiny_model

PIXELS = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)


def untrained(files="small", options=""):
    cfg = tiny_config(files, options)
    return ModelFile(cfg, tiny_model(cfg).state_dict(), default_thresholds(cfg))


@pytest.fixture
def teach(tmp_path):
    """One step on a box of each class, into a new folder unless one is named."""
    save_picture(PIXELS, tmp_path / "image.png")

    def run(base, classes, method=None, options="", out=None, **more):
        cfg = fine_tuning_config(base, method, f"{options} SOLVER.MAX_ITER 1".split())
        boxes = [[25 * n, 20, 25 * n + 24, 50] for n in range(len(classes))]
        shots = dataset_from_boxes(tmp_path / "image.png", boxes, classes, boxes=cfg.MODEL.BOXES)
        out = tmp_path / (out or str(len(list(tmp_path.iterdir()))))
        adapt(cfg, base, shots, out, **more)
        return ModelFile.load(out / "model.pth")

    return run


@pytest.mark.parametrize("how", ["added", "replaced", "replaced later", "without a model"])
def test_hald_after_best_is_hald(teach, how):
    base = untrained()
    if how == "without a model":
        model = teach(None, ["crane"], "best", TINY)
    elif how == "replaced later":
        model = teach(teach(base, ["crane"]), list(COUNTS))
    else:
        model = teach(base, ["crane"] if how == "added" else list(COUNTS))
    keys = """TEST.MIN_SCORE MODEL.ROI_HEADS.PASSES MODEL.ROI_HEADS.POSITIVE_FRACTION
        MODEL.ROI_BOX_HEAD.DROPOUT MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT INPUT SURVEY"""
    after, alone = (fine_tuning_config(one, "hald") for one in (model, base))
    assert [key for key in keys.split() if lookup(after, key) != lookup(alone, key)] == []


def test_a_head_keeps_its_scale_when_another_takes_over_its_first_class(teach):
    model = teach(untrained(), ["ship"], scale=2.0)
    assert teach(model, ["crane"]).zooms["crane"].scale == 1
    assert teach(model, list(COUNTS), "hald").zooms["tank"].scale == 1


def test_hald_never_trains_a_class_that_another_head_goes_on_answering(teach):
    model = teach(teach(untrained(), ["crane", "pier"]), ["pier"])
    with pytest.raises(UserError, match="one head for pier and crane"):
        teach(model, ["pier"], "hald")
    own, added = (tuned := teach(model, ["crane"], "hald")).config, added_configs(tuned.config)
    assert "crane" in own.MODEL.ROI_HEADS.CLASS_NAMES
    assert [head.MODEL.ROI_HEADS.CLASS_NAMES for head in added] == [["pier"]]


def test_a_resume_is_refused_for_a_base_with_other_added_heads(teach):
    teach(base := untrained(), ["crane"], out="run")
    with pytest.raises(UserError, match="the model changed"):
        teach(teach(base, ["pier"]), ["crane"], out="run", resume=True)


def test_an_added_head_keeps_its_value_of_an_imported_key(teach):
    config_extensions.append(lambda cfg: cfg.MODEL.update(MINE=CfgNode({"LIFT": 0.0})))
    try:
        model = teach(teach(untrained(), ["crane"], None, "MODEL.MINE.LIFT 5"), ["pier"])
    finally:
        config_extensions.pop()
    heads = [model.config, *added_configs(model.config)]
    assert [head.MODEL.MINE.LIFT for head in heads] == [0, 5, 0]


def test_a_head_is_not_kept_without_its_module(teach):
    config = (base := untrained()).config.clone()
    config.MODEL.ROI_HEADS.OUTPUT_LAYER, config.MODEL.IMPORTS = "TheirLayers", ["theirs"]
    with pytest.raises(UserError, match="pass it with --import"):
        teach(replace(base, config=config), ["crane"])


def test_best_with_a_frozen_rpn_says_that_it_labels_nothing(teach, tmp_path):
    teach(untrained(), ["crane"], None, "SOLVER.MULTIPLIER.RPN 0", out="run")
    assert "makes no surveys" in (tmp_path / "run" / "log.txt").read_text()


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
    def found(model, classes):
        return list(Detector(model).predict(PIXELS, min_score=0.05, classes=classes).rows())

    model = teach(base := untrained(files, options), ["crane"])
    assert found(model, base.classes) == found(base, None) != []
    assert found(model, ["crane"])
