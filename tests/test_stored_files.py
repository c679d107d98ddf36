"""What each released version wrote still opens. The files in `fixtures` are never remade."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from fsdet.api.detector import Detector
from fsdet.api.sweep import planning
from fsdet.api.sweep.detecting import Detection
from fsdet.api.sweep.folder import claim
from fsdet.checkpoint.model_file import FORMAT_VERSION, ModelFile
from fsdet.engine.trainer import Trainer
from fsdet.inference import onnx_file
from fsdet.report import sweep_results
from tests.tiny import DENSE, fsdet

FIXTURES = Path(__file__).parent / "fixtures"
SOURCES = {1: "format2", 2: "format3"}  # the model that each ONNX format's file came from
BASE = f"--model {FIXTURES}/format1/model.pth --data {FIXTURES}/scenes"
GENTLE = "SOLVER.BASE_LR 0.0001 MODEL.DEVICE cpu"
HALD = f"adapt {BASE} --config-file hald SOLVER.MAX_ITER 4 {GENTLE}"
BEST = f"adapt {BASE} --coverage partial {DENSE} SOLVER.MAX_ITER 2"
SWEEP = f"sweep {BASE} --test-data {FIXTURES}/scenes --config-file tfa_fc --shots 1"
SWEEP += f" SOLVER.MAX_ITER 2 {GENTLE}"


def assert_finds(model, recorded):
    detector = Detector.load(model, ["MODEL.DEVICE", "cpu"])
    found = detector.predict(min(FIXTURES.glob("scenes/JPEGImages/*")), min_score=0.05)
    for name, score, corners in json.loads(recorded.read_text()):
        is_same = (found.classes == name) & (abs(found.scores - score) < 1e-4)
        assert np.abs(found[is_same].polygons.reshape(-1, 8) - corners).max(axis=1).min() < 0.05


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_finds_what_it_found(version):
    folder = FIXTURES / f"format{version}"
    assert torch.load(folder / "model.pth", weights_only=True)["fsdet_format"] == version
    assert_finds(folder / "model.pth", folder / "found.json")


@pytest.mark.parametrize("version", range(1, onnx_file.FORMAT_VERSION + 1))
def test_an_export_of_each_format_finds_what_its_model_found(version):
    exported, source = FIXTURES / f"onnx{version}" / "model.onnx", FIXTURES / SOURCES[version]
    assert_finds(exported, source / "found.json")
    card, original = Detector.load(exported).card, ModelFile.load(source / "model.pth").card()
    for field in ("counts", "novel", "thresholds", "zooms", "imagery", "trained_on", "dense"):
        assert getattr(card, field) == getattr(original, field)


def test_a_stopped_run_resumes_from_all_that_it_saved(tmp_path, monkeypatch):
    """Its last weights are not pinned, since another version may sample otherwise."""
    stopped = shutil.copytree(FIXTURES / "format1" / "stopped", tmp_path / "stopped")
    saved, train, taken_up = torch.load(stopped / "checkpoint.pth"), Trainer.train, []

    def checked(trainer, start, *rest):
        same = partial(torch.testing.assert_close, rtol=0, atol=0)
        same(dict(trainer.model.state_dict()), saved["model"])
        same(trainer.optimizer.state_dict()["state"], saved["optimizer"]["state"])
        taken_up.append(start)
        return train(trainer, start, *rest)

    assert saved["optimizer"]["state"]
    monkeypatch.setattr(Trainer, "train", checked)
    assert fsdet(f"{HALD} --shots 1 --out {stopped} --resume SOLVER.MOMENTUM 0.5") == 2
    assert fsdet(f"{HALD} --shots 1 --out {stopped} --resume") == 0
    assert taken_up == [2] and not (stopped / "checkpoint.pth").exists()
    assert "airplane" in Detector.load(stopped / "model.pth").classes


def test_a_stopped_run_of_the_earlier_best_starts_again_from_its_labels(tmp_path, capsys):
    stopped = shutil.copytree(FIXTURES / "format2" / "stopped", tmp_path / "stopped")
    saved = json.loads((stopped / "shots.json").read_bytes())
    before = [shot for shot in saved["shots"] if shot["class"] == "airplane"]  # the data has more
    (stopped / "shots.json").write_text(json.dumps(saved | {"shots": before}))
    assert fsdet(f"{BEST} --out {stopped} --resume") == 0
    assert "It starts again, from the labels that it saved." in capsys.readouterr().err
    assert json.loads((stopped / "shots.json").read_bytes())["shots"] == before
    card = Detector.load(stopped / "model.pth").card
    assert list(card.dense) == ["airplane"] and card.counts["airplane"] == 1
    assert not (stopped / "checkpoint.pth").exists()


def test_a_stored_shot_list_names_the_same_objects(tmp_path):
    stored = FIXTURES / "format1" / "stopped" / "shots.json"
    assert fsdet(f"{HALD} --shot-list {stored} --out {tmp_path}") == 0
    first, again = (json.loads(path.read_bytes()) for path in (stored, tmp_path / "shots.json"))
    assert again["shots"] == first["shots"]


@pytest.fixture(params=range(1, sweep_results.FORMAT_VERSION + 1))
def stored_sweep(request, tmp_path):
    """Seed 0 is in its results. It was stopped before it scored seed 1's detections."""
    return shutil.copytree(FIXTURES / f"sweep{request.param}", tmp_path / "sweep")


def cells_in(sweep):
    return json.loads((sweep / "results.json").read_bytes())["cells"]


def test_a_stored_sweep_goes_on_and_redoes_nothing(stored_sweep, monkeypatch):
    # Other code or config keys make other cells, on purpose. These are the digests that it had.
    monkeypatch.setattr(planning, "source_digest", lambda: "02691df5bf47049e")
    monkeypatch.setattr(planning, "config_digest", lambda *_: "5e5185003526f358")
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("It trained again."))
    monkeypatch.setattr(Detection, "detect", lambda *_: pytest.fail("It detected again."))
    before = cells_in(stored_sweep)
    assert fsdet(f"{SWEEP} --seeds 2 --keep-models --out {stored_sweep}") == 0
    *old, new = cells_in(stored_sweep)
    assert old == before and (new["seed"], new["steps"], new["failure"]) == (1, 2, None)
    assert re.search(r"tfa_fc +\| +1 \| +2 \|", (stored_sweep / "tables.md").read_text())
    assert Detector.load(stored_sweep / new["folder"] / "model.pth").classes[-1] == "airplane"


def test_later_code_adds_its_cells_to_a_stored_sweep_and_keeps_the_old(stored_sweep, monkeypatch):
    monkeypatch.setattr(planning, "source_digest", lambda: "later")
    old = {path: path.read_bytes() for path in stored_sweep.glob("cells/*/*.*")}
    assert fsdet(f"{SWEEP} --seeds 1 --out {stored_sweep}") == 0
    assert all(path.read_bytes() == content for path, content in old.items())
    folders = {stored_sweep / cell["folder"] for cell in cells_in(stored_sweep)}
    assert folders.isdisjoint(path.parent for path in old)


def test_a_second_sweep_into_one_folder_is_refused(stored_sweep, capsys):
    with claim(stored_sweep):
        assert fsdet(f"{SWEEP} --seeds 1 --out {stored_sweep}") == 2
    assert "Another sweep is writing" in capsys.readouterr().err
