"""A sweep of `best` loads, stores and runs its encoder once, and finds what each model finds."""

import pytest
import torch

from fsdet.api.detector import Detector
from fsdet.api.sweep.detecting import Detection
from fsdet.checkpoint import dense_weights
from fsdet.data.loading import load_dataset
from fsdet.dense.detector import DenseDetector
from tests.sweep.test_running import cells_of, count_calls
from tests.tiny import DENSE, fsdet, same_weights

SHORT = f"{DENSE} SOLVER.MAX_ITER 2 MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.001"


@pytest.mark.parametrize("has_base", [True, False], ids=["with a base", "without"])
def test_its_cells_share_one_encoder(base_model, scenes, tmp_path, monkeypatch, eager, has_base):
    given = f"{f'--model {base_model}' if has_base else ''} --data {scenes} --shots 1 {SHORT}"
    out, found, read = tmp_path / "sweep", {}, Detection.read
    monkeypatch.setattr(Detection, "read", lambda *a: found.setdefault(a[1].folder, read(*a)))
    loads = count_calls(monkeypatch, dense_weights, "initial_encoder")
    passes = count_calls(monkeypatch, DenseDetector, "detect")
    sweep = f"sweep {given} --config-file best --seeds 1 --out {out}"
    assert fsdet(f"{sweep} --vary SOLVER.BASE_LR=0.001,0.002") == 0  # the same shots, so one scale
    test = load_dataset(scenes, "eval")
    together = [call for call in passes if len(call[0].heads) == 2]
    assert len(loads) == 1 and [list(call[3]) for call in together] == [[0, 1]] * len(test.records)
    assert len(list(out.glob("encoders/*.pth"))) == 1 and not list(out.rglob("model.pth"))
    for path in out.glob("cells/*/changes.pth"):
        assert all(name.startswith("dense.heads.") for name in torch.load(path)["model"])

    assert fsdet(f"{sweep} SOLVER.BASE_LR 0.002 --keep-models") == 0
    assert len(loads) == 1
    assert fsdet(f"adapt {given} SOLVER.BASE_LR 0.002 --out {tmp_path}/alone") == 0
    folder = out / cells_of(out)[-1]["folder"]
    assert same_weights(folder / "model.pth", tmp_path / "alone" / "model.pth")
    expected = (alone := Detector.load(tmp_path / "alone" / "model.pth")).detect_dataset(test)
    assert set(expected.classes) & set(alone.card.dense)
    assert list(found[folder].rows()) == list(expected.rows())


def test_the_papers_methods_still_need_a_base(scenes, tmp_path, capsys):
    assert fsdet(f"sweep --data {scenes} --config-file best hald --shots 1 --out {tmp_path}") == 2
    assert "hald needs a base model" in capsys.readouterr().err
