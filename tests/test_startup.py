"""What a command may skip on its way to the first detection."""

import gc
import json
import os
import subprocess
import sys
import weakref

import pytest
import torch

from fsdet.checkpoint.building import build_model, restore_model
from fsdet.checkpoint.model_file import ModelFile
from fsdet.startup import quick_imports
from tests.tiny import TINY, tiny_config


def test_imports_start_no_full_collection_and_keep_no_garbage(tmp_path, monkeypatch):
    class Knot:
        pass

    for number in range(300):
        (tmp_path / f"quick_{number}.py").write_text("table = [[] for _ in range(1000)]")
    monkeypatch.syspath_prepend(tmp_path)
    gc.collect()  # else an older generation may be due already
    knot = Knot()
    knot.itself, alive = knot, weakref.ref(knot)
    with quick_imports():
        before = gc.get_stats()
        for number in range(300):
            __import__(f"quick_{number}")
        assert gc.get_stats()[1:] == before[1:]
    for number in range(300):
        del sys.modules[f"quick_{number}"]
    del knot
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("trunk", ["small", "r50"])
def test_weights_that_are_loaded_are_not_drawn_first(trunk):
    cfg = tiny_config(trunk)
    file = ModelFile(cfg, build_model(cfg).state_dict())
    with torch.autograd.profiler.profile() as profile:
        restored = restore_model(file, cfg).state_dict()
    assert not {"aten::uniform_", "aten::normal_"} & {
        event.name for event in profile.function_events
    }
    torch.testing.assert_close(restored, file.weights, rtol=0, atol=0)


def test_weights_that_a_file_lacks_are_drawn_from_the_seed():
    cfg = tiny_config()
    drawn = build_model(cfg).state_dict()
    headless = cfg.clone()
    headless.MODEL.ROI_HEADS.update(CLASS_NAMES=[], CLASS_COUNTS=[])
    file = ModelFile(headless, {k: v for k, v in drawn.items() if "box_predictor" not in k})
    torch.testing.assert_close(restore_model(file, cfg).state_dict(), drawn, rtol=0, atol=0)


def test_prediction_imports_only_what_it_uses(scenes, tmp_path):
    cfg = tiny_config("r50")
    thresholds = dict.fromkeys(cfg.MODEL.ROI_HEADS.CLASS_NAMES, 0.5)
    ModelFile(cfg, {k: v * 0 for k, v in build_model(cfg).state_dict().items()}, thresholds).save(
        tmp_path / "m.pth"
    )
    image = min(scenes.glob("JPEGImages/*"))
    words = f"predict --model {tmp_path}/m.pth {image} --out {tmp_path}/found.json"
    code = "import sys, fsdet.cli.main as m; assert m.main() == 0; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, *words.split()], text=True)
    assert not {"timm", "jinja2", "tensorboard", "rasterio", "matplotlib"} & set(modules.split())


@pytest.fixture
def one_airplane(tmp_path):
    """COCO labels, with a class name that ASCII lacks, and results that find their object."""
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    labels = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [box]}
    labels["categories"] = [{"id": 1, "name": "飞机"}]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "found.json").write_text(json.dumps([box | {"score": 1}]))
    return tmp_path / "labels.json", tmp_path / "found.json"


def test_scoring_a_file_imports_only_what_it_uses(one_airplane):
    labels, found = one_airplane
    code = "import sys, fsdet.cli.main as m; assert m.main() == 0; print(*sys.modules)"
    words = ["eval", "--data", labels, "--predictions", found, "--json"]
    printed = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
    scores, modules = printed.splitlines()
    assert json.loads(scores)["AP50"] == 100
    assert not {"torch", "PIL", "tqdm", "tabulate", "jinja2"} & set(modules.split())


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ({"LC_ALL": "C"}, "飞机"),
        ({"LC_ALL": "C", "PYTHONUTF8": "0"}, r"\u98de\u673a"),
        ({"PYTHONIOENCODING": "ascii"}, r"\u98de\u673a"),
    ],
)
def test_a_name_is_escaped_where_the_terminal_lacks_its_letters(one_airplane, setting, shown):
    command = [sys.executable, "-m", "fsdet", "inspect", one_airplane[0]]
    assert shown.encode() in subprocess.check_output(command, env=os.environ | setting)


def test_a_program_that_froze_its_objects_keeps_them_frozen(base_model):
    code = f"""import gc, fsdet
kept = [[] for _ in range(50_000)]
gc.freeze()
fsdet.Detector.load({str(base_model)!r})
print(gc.get_freeze_count())"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) > 50_000


def test_an_imported_modules_open_files_are_flushed(scenes, tmp_path):
    (tmp_path / "noting.py").write_text(
        f"knot = [open({str(tmp_path / 'note')!r}, 'w')]\nknot[0].write('kept')\nknot.append(knot)"
    )
    words = f"train --import {tmp_path}/noting.py --data {scenes} --out {tmp_path}/run {TINY}"
    subprocess.check_call([sys.executable, "-m", "fsdet", *words.split(), "SOLVER.MAX_ITER", "1"])
    assert (tmp_path / "note").read_text() == "kept"
