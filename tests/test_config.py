import logging
import shutil
from pathlib import Path

import pytest
from detectron2.config import get_cfg

from fsdet.api.configuring import fine_tuning_config, training_config
from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config import add_fsdet_config, get_config
from fsdet.config.defaults import has_rcnn
from fsdet.config.loading import shipped_configs
from fsdet.engine.solver import build_optimizer, fit_schedule, learning_rate
from fsdet.errors import UserError
from tests.tiny import tiny_config

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_loads(name, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"_BASE_: [faster_rcnn, {name}]")
    assert training_config(tmp_path / "mine.yaml").MODEL.META_ARCHITECTURE == "FewShotRCNN"


def test_a_method_alone_is_not_a_model():
    with pytest.raises(UserError, match="is for `fsdet adapt --model`"):
        training_config("hald")


@pytest.mark.parametrize(("benchmark", "size"), [("dior", 800), ("nwpu", 400)])
@pytest.mark.parametrize(
    ("stage", "schedule"),
    [("base", (36000, 0.01, (24000, 32000))), ("hald", (10000, 0.001, (4000, 8000)))],
)
def test_the_papers_schedules_are_never_scaled(benchmark, size, stage, schedule):
    cfg = training_config(f"{benchmark}/{stage}")
    fit_schedule(cfg, images=50, parameters=10**6)
    solver = cfg.SOLVER
    assert schedule == (solver.MAX_ITER, solver.BASE_LR, solver.STEPS)
    assert (solver.IMS_PER_BATCH, solver.AMP.ENABLED, solver.CLIP_GRADIENTS.ENABLED) == (
        4,
        False,
        False,
    )
    assert (
        "none",
        (size,),
        101,
    ) == (cfg.INPUT.RANDOM_FLIP, cfg.INPUT.MIN_SIZE_TRAIN, cfg.MODEL.RESNETS.DEPTH)


@pytest.mark.parametrize(
    ("name", "options", "images", "parameters", "expected"),
    [
        ("small", "", 480, 15e6, (1440, 0.0003, (960, 1280), 120)),
        ("medium", "", 10**6, 60e6, (36000, 0.01, (24000, 32000), 3000)),
        ("small hald", "", 30, 15e6, (800, 0.0125, (320, 640), 0)),
        ("small hald", "", 250, 60e6, (4000, 0.0025, (1600, 3200), 0)),
        (
            "small hald",
            "SOLVER.MAX_ITER 100 SOLVER.BASE_LR 0.02",
            30,
            15e6,
            (100, 0.02, (40, 80), 0),
        ),
        ("fgo2d", "", 1600, 41e6, (1200, 0.001, (600, 1000), 300)),
        ("fgo2d", "SOLVER.EPOCHS 6", 1600, 41e6, (600, 0.001, (300, 500), 150)),
        ("fgo2d", "SOLVER.STEPS (3,)", 16000, 41e6, (12000, 0.001, (3000,), 500)),
        ("fgo2d", "SOLVER.MAX_ITER 12", 16000, 41e6, (12, 0.001, (6, 10), 3)),
        ("fgo2d hald", "", 30, 15e6, (800, 0.0125, (320, 640), 0)),
        ("medium", "SOLVER.EPOCHS 3", 480, 15e6, (360, 0.01, (240, 320), 30)),
        ("nwpu/base", "SOLVER.MAX_ITER 360", 480, 60e6, (360, 0.01, (240, 320), 10)),
    ],
)
def test_the_scaling_rule(tmp_path, name, options, images, parameters, expected):
    (tmp_path / "mine.yaml").write_text(f"_BASE_: {name.split()}")
    cfg = training_config(tmp_path / "mine.yaml", options.split())
    for _ in range(2):  # a run's own config.yaml is not scaled again
        fit_schedule(cfg, images, parameters)
        solver = cfg.SOLVER
        assert expected == (solver.MAX_ITER, solver.BASE_LR, solver.STEPS, solver.WARMUP_ITERS)


def test_solver_values_in_a_users_file_are_final(tmp_path):
    (tmp_path / "mine.yaml").write_text("_BASE_: small\nSOLVER: {BASE_LR: 0.001, MAX_ITER: 3600}")
    cfg = training_config(tmp_path / "mine.yaml")
    fit_schedule(cfg, images=480, parameters=15e6)
    assert (cfg.SOLVER.MAX_ITER, cfg.SOLVER.BASE_LR, cfg.SOLVER.STEPS) == (
        3600,
        0.001,
        (2400, 3200),
    )


def test_the_rate_warms_up_and_drops():
    solver = training_config("dior/base").SOLVER
    rates = [learning_rate(solver, step) for step in (0, 500, 1000, 23999, 24000, 32000)]
    assert rates == pytest.approx([1e-5, 0.005005, 0.01, 0.01, 0.001, 0.0001])


def test_a_config_as_people_save_and_type_it(tmp_path):
    text = "\ufeff_BASE_: small\r\nSOLVER:\r\n  BASE_LR: 1e-3\r\n  STEPS: (5, 6)\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    cfg = training_config(
        tmp_path / "mine.yaml", ["MODEL.LADCW.ENABLED", "true", "CACHE.DISK_GB", "1"]
    )
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.STEPS) == (0.001, (5, 6))
    assert (cfg.MODEL.LADCW.ENABLED, cfg.CACHE.DISK_GB, cfg.MODEL.FPN.OUT_CHANNELS) == (
        True,
        1,
        128,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOLVER:\n  BASELR: 1", "unknown key, SOLVER.BASELR. Did you mean SOLVER.BASE_LR"),
        ("SOLVER:\n  MAX_ITER: many", "sets SOLVER.MAX_ITER to 'many'"),
        ("SOLVER: 3", "sets SOLVER to 3"),
        ("SOLVER:\n  IMS_PER_BATCH: 0", "SOLVER.IMS_PER_BATCH is 0, but must be above 0"),
        ("RECIPE:\n  VIEWS: 0", "RECIPE.VIEWS is 0, but must be above 0"),
        ("MODEL:\n  MASK_ON: true", "MODEL.MASK_ON is True, but must be False"),
        ("MODEL:\n  AMECC:\n    ENABLED: true", "CosineSimOutputLayers for AMECC"),
        ("MODEL:\n  BOXES: oriented", "6 numbers for oriented boxes"),
        ("SEED: !!python/object/apply:os.getpid []", "cannot be read as plain YAML"),
        ("MODEL:\n  PROPOSAL_GENERATOR:\n    NAME: RRPN", "NAME is 'RRPN'"),
        ("MODEL:\n  RPN:\n    IOU_THRESHOLDS: 0.5", "must be two numbers"),
        ("MODEL:\n  ANCHOR_GENERATOR:\n    SIZES: [[8, 16], [32]]", "as many on every level"),
        ("SOLVER: {EPOCHS: 3, MAX_ITER: 9}", "both set the length"),
        ("_BASE_: mine.yaml", "include each other"),
        ("_BASE_: nowhere", "No config .*nowhere"),
        ("- a list", "is not a config"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text if text[0] in "_-" else f"_BASE_: small\n{text}")
    with pytest.raises(UserError, match=message):
        build_model(training_config(tmp_path / "mine.yaml"))


def test_the_trunks_multiplier_is_of_the_backbones_and_spares_the_fpn():
    cfg = tiny_config("small_transfer", "SOLVER.MULTIPLIER.BACKBONE 0.5")
    model = build_model(cfg)
    groups = build_optimizer(cfg, model).param_groups
    rates = {parameter: group["multiplier"] for group in groups for parameter in group["params"]}
    assert {rates[p] for p in model.backbone.bottom_up.parameters() if p in rates} == {0.05}
    assert rates[model.backbone.fpn_output2.weight] == 0.5


@pytest.mark.parametrize("text", ["['a.b', 'c']", "[a.b, c]", "a.b,c"])
def test_names_need_no_quotes_and_two_quotes_are_no_text(text):
    dense = fine_tuning_config(None, None, ["MODEL.DENSE.TRUNKS", text, "MODEL.DENSE.SAM", "''"])
    assert (dense.MODEL.DENSE.TRUNKS, dense.MODEL.DENSE.SAM) == (["a.b", "c"], "")


def test_a_file_with_the_earlier_recipes_keys_loads_and_says_so_once(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fsdet"), "propagate", True)
    stored = shutil.copy(FIXTURES / "format2" / "stopped" / "config.yaml", tmp_path)
    with caplog.at_level("INFO", "fsdet"):
        for _ in range(2):
            cfg = fine_tuning_config(None, stored)
    assert "SURVEY" not in cfg and cfg.SOLVER.MAX_ITER == 6 and not has_rcnn(cfg)
    assert len({one for one in caplog.records if "keys of an earlier `best`" in one.message}) == 1


@pytest.mark.parametrize("key", ["SURVEY.SURE", "INPUT.TILE.TRAIN_SIZE", "INPUT.AUTO_ZOOM"])
def test_such_a_key_on_the_command_line_gets_the_upgrade_step(key):
    with pytest.raises(UserError, match=f"{key} belonged to an earlier .* Leave it out"):
        fine_tuning_config(None, None, [key, "1"])


@pytest.mark.parametrize("bases", ["best_without_model", "[small, best]"])
def test_a_file_that_starts_from_the_earlier_best_gets_todays(tmp_path, bases):
    (tmp_path / "mine.yaml").write_text(f"_BASE_: {bases}")
    assert fine_tuning_config(None, tmp_path / "mine.yaml") == fine_tuning_config(None, None)


def test_detectron2s_own_merging_takes_our_keys_and_a_stored_file():
    add_fsdet_config(cfg := get_cfg())
    cfg.merge_from_file(str(FIXTURES / "format2" / "stopped" / "config.yaml"))
    cfg.merge_from_other_cfg(get_config())
    cfg.merge_from_list(["RECIPE.VIEWS", "3", "CACHE.DISK_GB", "1.0"])
    assert cfg.RECIPE.VIEWS == 3 and cfg.MODEL.ROI_HEADS.PASSES == 1 and "SURVEY" not in cfg


def test_best_leaves_a_bases_settings_and_names_the_keys_that_it_passes_over(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fsdet"), "propagate", True)
    base = ModelFile(tiny_config("nwpu/hald"), {})
    cfg = fine_tuning_config(base, None, ["MODEL.RPN.NMS_THRESH", "0.1", "SOLVER.MAX_ITER", "7"])
    assert cfg.INPUT == base.config.INPUT and cfg.SOLVER.SCALE.KEEP == ["MAX_ITER"]
    changed = {key for key in cfg.MODEL if cfg.MODEL[key] != base.config.MODEL[key]}
    assert changed == {"ADD_HEAD", "DENSE", "DEVICE"}
    assert "passes over MODEL.RPN.NMS_THRESH." in caplog.text
