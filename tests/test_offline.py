"""With no network and no cached download."""

import time
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models import get_arch_name

from fsdet.api import run_rcnn
from fsdet.checkpoint.model_file import ModelFile
from tests.tiny import DENSE, TINY, fsdet

ON_THE_HUB = "https://huggingface.co/timm/test_resnet.r160_in1k/resolve/main/model.safetensors"
STEP = "SOLVER.MAX_ITER 1"
PRETRAINED = f"{TINY} {STEP} MODEL.WEIGHTS pretrained"


def write_trunk(path):
    """A stand-in for the hub's file. Returns the weights of its first layer."""
    weights = timm.create_model("test_resnet").state_dict()
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, path)
    return weights["conv1.0.weight"]


def first_layer(run):
    return ModelFile.load(run / "model.pth").weights["backbone.bottom_up.body.conv1.0.weight"]


def test_a_saved_model_never_wants_its_trunks_download_again(offline, scenes, tmp_path):
    cached = Path(huggingface_hub.constants.HF_HUB_CACHE, "models--timm--test_resnet.r160_in1k")
    layer = write_trunk(trunk := cached / "snapshots" / ("0" * 40) / "model.safetensors")
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("0" * 40)
    assert fsdet(f"train --data {scenes} --novel airplane --out {tmp_path}/base {PRETRAINED}") == 0
    assert torch.equal(first_layer(tmp_path / "base"), layer)

    trunk.unlink()
    offline.clear()
    base, model = (f"--model {tmp_path}/{run}/model.pth" for run in ("base", "best"))
    image = min(scenes.glob("JPEGImages/*"))
    for command in (
        f"adapt {base} --data {scenes} --shots 1 --out {tmp_path}/best {DENSE} {STEP}",
        f"adapt {base} --data {scenes} --shots 1 --out {tmp_path}/hald {STEP} --config-file hald",
        f"predict {model} {image} --out {tmp_path}/found.json",
        f"eval {model} --data {scenes}",
        f"export --model {tmp_path}/hald/model.pth --out {tmp_path}/model.onnx",
        f"predict --model {tmp_path}/model.onnx {image} --out {tmp_path}/found.csv",
    ):
        assert fsdet(command) == 0, command
    assert offline == []


@pytest.mark.parametrize(
    ("options", "address"),
    [
        (PRETRAINED, ON_THE_HUB),
        (
            "--config-file r101",
            "https://dl.fbaipublicfiles.com/detectron2/ImageNetPretrained/MSRA/R-101.pkl",
        ),
    ],
    ids=["timm", "Detectron2"],
)
def test_a_missing_download_is_named_at_once(
    offline, scenes, tmp_path, capsys, monkeypatch, options, address
):
    monkeypatch.setattr(time, "sleep", (waited := []).append)
    # The images may take minutes to check.
    monkeypatch.setattr(run_rcnn, "check_images", lambda *_: pytest.fail("It came late."))
    assert fsdet(f"train --data {scenes} --out {tmp_path}/run {options}") == 2
    assert sum(waited) < 1 and len(offline) == 1 and not (tmp_path / "run").exists()
    message = capsys.readouterr().err.splitlines()[-1]
    assert address in message and f"MODEL.WEIGHTS path/to/{Path(address).name}" in message


def test_an_encoder_that_cannot_be_fetched_leaves_no_run(offline, scenes, tmp_path, capsys):
    options = f"{DENSE} MODEL.DENSE.WEIGHTS pretrained"
    assert fsdet(f"adapt --data {scenes} --shots 1 --out {tmp_path}/run {options}") == 2
    assert ON_THE_HUB in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_the_file_that_the_message_names_serves(offline, scenes, tmp_path):
    layer = write_trunk(tmp_path / "model.safetensors")
    options = f"{PRETRAINED} MODEL.WEIGHTS {tmp_path}/model.safetensors"
    assert fsdet(f"train --data {scenes} --out {tmp_path}/run {options}") == 0
    assert torch.equal(first_layer(tmp_path / "run"), layer) and offline == []


def test_a_trunk_that_has_no_weights_says_so(offline, scenes, tmp_path, capsys):
    name = min(set(timm.list_models("resnet*")) - set(map(get_arch_name, timm.list_pretrained())))
    assert fsdet(f"train --data {scenes} --out {tmp_path} {PRETRAINED} MODEL.TIMM.NAME {name}") == 2
    assert f"timm has no weights for {name}" in capsys.readouterr().err and offline == []
