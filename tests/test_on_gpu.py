"""Each command on a GPU, long enough for its steps to be replayed."""

import json

import pytest
import torch

from tests.tiny import DENSE, TINY, fsdet, needs_cuda

pytestmark = needs_cuda

GPU = f"{DENSE} MODEL.DEVICE cuda SOLVER.AMP.ENABLED True SOLVER.MAX_ITER 12"


def scores(capsys, model, scenes, device):
    capsys.readouterr()
    assert fsdet(f"eval --model {model} --data {scenes} --json MODEL.DEVICE {device}") == 0
    return json.loads(capsys.readouterr().out)["classes"]


@pytest.mark.parametrize(
    "options", ["", "--boxes oriented", "--config-file r50", "--config-file fgo2d_small"]
)
def test_a_model_from_a_gpu_scores_alike_on_a_processor(scenes, tmp_path, capsys, options, exact):
    assert fsdet(f"train --data {scenes} --out {tmp_path} {options} {TINY} {GPU}") == 0
    model = tmp_path / "model.pth"
    assert all(tensor.is_cpu for tensor in torch.load(model)["model"].values())
    expected = scores(capsys, model, scenes, "cpu")
    assert scores(capsys, model, scenes, "cuda") == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("method", ["best", "hald", "tfa_cos", "tfa_fc"])
def test_adapting_predicting_and_exporting(scenes, base_model, tmp_path, eager, method):
    adapt = f"adapt --model {base_model} --data {scenes} --shots 2 --config-file {method}"
    assert fsdet(f"{adapt} --out {tmp_path} {GPU}") == 0
    assert "cuda" in (tmp_path / "log.txt").read_text()
    model, found = f"--model {tmp_path}/model.pth", tmp_path / "found.json"
    predict = f"predict {model} {scenes}/JPEGImages --min-score 0.02 --out {found}"
    assert fsdet(f"{predict} MODEL.DEVICE cuda") == 0
    assert "airplane" in {row["class"] for row in json.loads(found.read_text())}
    assert method == "best" or fsdet(f"export {model} --out {tmp_path}/model.onnx") == 0


def test_a_sweep(scenes, base_model, tmp_path, capsys):
    sweep = (
        f"sweep --model {base_model} --data {scenes} --config-file hald best --shots 1 --seeds 2"
    )
    assert fsdet(f"{sweep} --out {tmp_path} {GPU}") == 0
    table = capsys.readouterr().out
    assert "hald" in table and "best" in table
