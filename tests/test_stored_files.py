"""What each released version wrote still opens. The files in `fixtures` are never remade."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from fsdet.api.detector import Detector
from fsdet.checkpoint.model_file import FORMAT_VERSION
from tests.tiny import fsdet

FIXTURES = Path(__file__).parent / "fixtures"
ADAPT = f"adapt --model {FIXTURES}/format1/model.pth --data {FIXTURES}/scenes --config-file hald"
ADAPT += " SOLVER.MAX_ITER 4 SOLVER.BASE_LR 0.0001 MODEL.DEVICE cpu"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_finds_what_it_found(version):
    folder = FIXTURES / f"format{version}"
    assert torch.load(folder / "model.pth", weights_only=True)["fsdet_format"] == version
    detector = Detector.load(folder / "model.pth", ["MODEL.DEVICE", "cpu"])
    found = detector.predict(min(FIXTURES.glob("scenes/JPEGImages/*")), min_score=0.05)
    for name, score, corners in json.loads((folder / "found.json").read_text()):
        is_same = (found.classes == name) & (abs(found.scores - score) < 1e-4)
        assert np.abs(found[is_same].polygons.reshape(-1, 8) - corners).max(axis=1).min() < 0.05


def test_a_stopped_run_of_format_1_resumes_and_its_shot_list_repeats_it(tmp_path):
    stopped = shutil.copytree(FIXTURES / "format1" / "stopped", tmp_path / "stopped")
    assert fsdet(f"{ADAPT} --shot-list {stopped}/shots.json --out {tmp_path}/whole") == 0
    assert fsdet(f"{ADAPT} --shots 1 --out {stopped} --resume SOLVER.MOMENTUM 0.5") == 2
    assert fsdet(f"{ADAPT} --shots 1 --out {stopped} --resume") == 0
    assert "Resuming after step 2" in (stopped / "log.txt").read_text()
    whole, resumed = (
        torch.load(run / "model.pth")["model"] for run in (tmp_path / "whole", stopped)
    )
    torch.testing.assert_close(resumed, whole, atol=1e-5, rtol=1e-4)
