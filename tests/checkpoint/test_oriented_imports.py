"""Oriented R-CNN from MMRotate and oriented-det, against what those projects detect.

`mmrotate/version_N.txt` is what MMRotate 0.3.4 and 1.0.0rc1 found on the `image` fixture, with
`tools/peers/run_peer.py` and the config of the same name.
"""

import importlib.util
import json
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import resnet18

from fsdet.checkpoint.foreign.licences import default_licence
from fsdet.checkpoint.importing import import_checkpoint
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.errors import UserError
from tests.tiny import DENSE, fsdet
from tools.peers.__main__ import compare, run
from tools.peers.run_peer import CLASSES, seed_weights

CONFIGS = Path(__file__).with_name("mmrotate")


def write_image(path):
    coarse = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
    Image.fromarray(coarse.repeat(16, axis=0).repeat(16, axis=1)).save(path)
    return path


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return write_image(tmp_path_factory.mktemp("image") / "blocks.png")


@pytest.fixture(scope="module")
def weights():
    return mmrotate_weights()


def mmrotate_weights():
    """Of the model in `mmrotate/shared.py`, under MMRotate's names."""
    shapes = {"rpn_head.rpn_conv": (16, 16, 3, 3)}
    shapes |= {"rpn_head.rpn_cls": (2, 16, 1, 1), "rpn_head.rpn_reg": (12, 16, 1, 1)}
    for level in range(4):
        shapes[f"neck.lateral_convs.{level}.conv"] = (16, 64 * 2**level, 1, 1)
        shapes[f"neck.fpn_convs.{level}.conv"] = (16, 16, 3, 3)
    head = {"shared_fcs.0": (32, 400), "shared_fcs.1": (32, 32), "fc_cls": (16, 32)}
    shapes |= {f"roi_head.bbox_head.{n}": s for n, s in (head | {"fc_reg": (5, 32)}).items()}
    trunk = resnet18().state_dict()
    weights = {f"backbone.{name}": trunk[name] for name in trunk if not name.startswith("fc.")}
    for name, shape in shapes.items():
        weights |= {f"{name}.weight": torch.empty(shape), f"{name}.bias": torch.empty(shape[0])}
    return seed_weights(weights)


@pytest.fixture(scope="module")
def bare(weights, tmp_path_factory):
    """A checkpoint that names its classes and holds no config."""
    path = tmp_path_factory.mktemp("bare") / "epoch_12.pth"
    torch.save({"meta": {"CLASSES": tuple(CLASSES)}, "state_dict": weights}, path)
    return path


@pytest.mark.parametrize("version", ["version_0", "version_1"])
def test_an_mmrotate_checkpoint_detects_what_mmrotate_did(bare, image, version):
    model = import_checkpoint(bare, CONFIGS / f"{version}.py")
    result = compare(model, CONFIGS / f"{version}.txt", image)
    assert result["twins"] == result["theirs"] == result["ours"] == 40
    imagery = model.card().imagery
    assert (imagery.tile_size, imagery.short_side, imagery.max_side) == (0, 512, 800)


@pytest.mark.skipif(not importlib.util.find_spec("oriented_det"), reason="needs oriented-det")
def test_an_oriented_det_checkpoint_detects_what_oriented_det_does(image, tmp_path):
    (package,) = importlib.util.find_spec("oriented_det").submodule_search_locations
    model = {"backbone": "resnet18", "anchor_scales": [6, 7], "anchor_ratios": [0.4, 1, 1.5]}
    config = {
        "_base_": f"{package}/configs/oriented_rcnn/dota_le90_1x.json",
        "model": model | {"roi_norm_factor": 0.5},
        "production": {"rpn_pre_nms_top_n": 400, "rpn_post_nms_top_n": 150},
    }
    (recipe := tmp_path / "recipe.json").write_text(json.dumps(config))
    checkpoint, detections = run("oriented_det", recipe, image, tmp_path, sys.executable)
    for imported in (import_checkpoint(checkpoint), import_checkpoint(checkpoint, recipe, CLASSES)):
        result = compare(imported, detections, image)
        assert result["twins"] == result["theirs"] == result["ours"] > 20
        assert (imported.card().imagery.tile_size, imported.thresholds["class0"]) == (1024, 0.55)


DOTA = """plane baseball-diamond bridge ground-track-field small-vehicle large-vehicle ship
    tennis-court basketball-court storage-tank soccer-ball-field roundabout harbor swimming-pool
    helicopter"""


def expanded_config(changes=""):
    """One text without `_base_`, as a checkpoint holds it."""
    layers = [{}, {}]
    for layer, name in zip(layers, ("shared.py", "version_0.py"), strict=True):
        exec((CONFIGS / name).read_text(), layer)

    def merged(base, new):
        return base | {
            key: merged(base.get(key, {}), value) if isinstance(value, dict) else value
            for key, value in new.items()
        }

    model = merged(layers[0]["model"], layers[1]["model"])
    return f"model = {model!r}\ndata = {layers[1]['data']!r}\n{changes}"


def test_a_dota_checkpoint_needs_no_flags_says_its_licence_and_adapts(weights, scenes, tmp_path):
    meta = {"config": expanded_config(), "CLASSES": tuple(DOTA.split())}
    content = {"meta": meta, "state_dict": {k: v.half() for k, v in weights.items()}}
    torch.save(content, tmp_path / "dota.pth", _use_new_zipfile_serialization=False)
    assert fsdet(f"import {tmp_path}/dota.pth --out {tmp_path}/base.pth") == 0
    card = ModelFile.load(tmp_path / "base.pth").card()
    assert card.classes == tuple(DOTA.split()) and "academic use only" in card.licence
    assert card.history == ("imported from dota.pth, a checkpoint of MMRotate",)
    assert (card.imagery.tile_size, card.imagery.short_side) == (800, 0)
    adapt = f"adapt --model {tmp_path}/base.pth --data {scenes} --shots 1 --out {tmp_path}/run"
    assert fsdet(f"{adapt} {DENSE} SOLVER.MAX_ITER 1 SOLVER.IMS_PER_BATCH 1") == 0
    assert "airplane" in ModelFile.load(tmp_path / "run" / "model.pth").novel


def test_classes_may_be_renamed_but_not_reordered(bare):
    config = CONFIGS / "version_0.py"
    model = import_checkpoint(
        bare, config, ["boat", *CLASSES[1:]], "MIT", ["TEST.MIN_SCORE", "0.7"]
    )
    assert (model.licence, model.thresholds["boat"]) == ("MIT", 0.7)
    assert default_licence(CLASSES).startswith("unknown")
    with pytest.raises(UserError, match="out of order"):
        import_checkpoint(bare, config, sorted(CLASSES))
    with pytest.raises(UserError, match="does not hold its config"):
        import_checkpoint(bare)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'le90'", "'oc'", "angle_range to 'oc'"),
        ("'depth': 18", "'style': 'caffe'", "style to 'caffe'"),
        ("'clockwise': True", "'clockwise': False", "clockwise"),
        ("'proj_xy': True", "'target_means': [0, 0, 0, 0, 1], 'proj_xy': True", "target_means"),
        ("[6]", "[6, 12]", "scales"),
        ("[0.25, 1.5]", "[1]", "does not fit"),
        ("0.08", "min(0.08, 1)", "computes model.test_cfg.rcnn.score_thr on line 1"),
        ("'img_scale'", "'size'", "does not set img_scale"),
    ],
)
def test_what_cannot_be_converted_exactly_is_refused_by_name(bare, tmp_path, old, new, message):
    (tmp_path / "config.py").write_text(expanded_config().replace(old, new))
    with pytest.raises(UserError, match=message):
        import_checkpoint(bare, tmp_path / "config.py")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import os\nos.mkdir({ran!r})", "has code on line 2"),
        ("import os\nmodel = os.mkdir({ran!r})", "computes model"),
        ("_base_ = 'config.py'", "include each other"),
        ("_base_ = 'gone.py'", "builds on gone.py"),
        ("a = 'x'\n" + "a = [a, a, a]\n" * 60, "limit of 1 MB"),
        ("model = " + "[" * 5000, "not a readable Python config"),
    ],
)
def test_a_python_config_is_never_run(bare, tmp_path, text, message):
    (tmp_path / "config.py").write_text(text.format(ran=str(tmp_path / "ran")))
    with pytest.raises(UserError, match=message):
        import_checkpoint(bare, tmp_path / "config.py")
    assert not (tmp_path / "ran").exists()


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def test_mmengines_log_is_passed_over_and_code_beside_it_is_not_run(tmp_path, monkeypatch):
    name = "mmengine.logging.history_buffer"
    history = type("HistoryBuffer", (), {"__module__": name})
    for module in ("mmengine", "mmengine.logging", name):
        monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(HistoryBuffer=history))
    log = history()
    log.values, log.empty, log.mean = np.ones(3), np.ones(0), Call(getattr, history, "mean")
    torch.save({"meta": {"epoch": 12}, "message_hub": log}, tmp_path / "epoch.pth")
    assert read_tensor_file(tmp_path / "epoch.pth")["meta"] == {"epoch": 12}

    log.mean = Call(os.mkdir, str(tmp_path / "ran"))
    torch.save({"message_hub": log}, tmp_path / "epoch.pth")
    with pytest.raises(UserError, match="holds code"):
        read_tensor_file(tmp_path / "epoch.pth")
    assert not (tmp_path / "ran").exists()
