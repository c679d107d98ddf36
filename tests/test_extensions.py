"""`--import`. Each command has a process of its own, since an import cannot be undone."""

import csv
import json
import subprocess
import sys

import pytest

from tests.documented.pages import PAGES, ROOT, examples
from tests.tiny import fsdet

IMPORTING = [one for page in PAGES for one in examples(page) if "sweep --import " in one.text]
OWN_LAYER = """
from pathlib import Path
from detectron2.config import CfgNode
from fsdet.config.extensions import register_config
from fsdet.modeling.output_layers import OUTPUT_LAYER_REGISTRY, FastRCNNOutputLayers

Path(__file__).with_name("imported").touch()

@register_config
def add_keys(cfg):
    cfg.MINE = CfgNode({"BACKGROUND": 0.0})

@OUTPUT_LAYER_REGISTRY.register()
class ShyLayers(FastRCNNOutputLayers):
    def __init__(self, cfg, features):
        super().__init__(cfg, features)
        self.lift = cfg.MINE.BACKGROUND

    def logits(self, products, norms):
        logits = super().logits(products, norms)
        logits[:, -1] += self.lift
        return logits
"""


def run(command):
    words = [sys.executable, "-m", "fsdet", *command]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("example", IMPORTING, ids=lambda example: example.page)
def test_the_example_loss_reaches_a_sweeps_table(example, scenes, base_model, tmp_path):
    cut = f"--model {base_model} --data {scenes} --shots 1 --seeds 1 --out {tmp_path}"
    assert "centre" in run([*example.words[1:], *f"{cut} --keep-models SOLVER.MAX_ITER 2".split()])
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig") as stream:
        cells = {row["method"]: tmp_path / row["folder"] for row in csv.DictReader(stream)}
    assert json.loads((cells["centre"] / "metrics.json").read_text())["loss_centre"] > 0
    assert "loss_centre" not in (cells["hald"] / "metrics.json").read_text()
    # A loss is for training only, so the model needs no module afterwards.
    model = cells["centre"] / "model.pth"
    assert fsdet(f"eval --model {model} --data {scenes}") == 0
    assert (
        fsdet(f"adapt --model {model} --data {scenes} --out {tmp_path}/more SOLVER.MAX_ITER 1") == 0
    )


def test_a_model_names_the_module_that_it_needs_and_never_imports_it(
    scenes, base_model, tmp_path, capsys, monkeypatch
):
    (module := tmp_path / "shy.py").write_text(OWN_LAYER)
    command = f"adapt --import {module} --model {base_model} --data {scenes} --shots 1"
    options = "SOLVER.MAX_ITER 1 MODEL.ROI_HEADS.OUTPUT_LAYER ShyLayers MINE.BACKGROUND 50"
    run(f"{command} --out {tmp_path}/run {options}".split())
    (tmp_path / "imported").unlink()

    monkeypatch.syspath_prepend(tmp_path)
    predict = (
        f"predict --model {tmp_path}/run/model.pth {scenes} --classes airplane --min-score 0.01"
    )
    assert fsdet(f"{predict} --out {tmp_path}/found.json") == 2
    assert "trained with the module shy, which is never imported unasked" in capsys.readouterr().err
    assert not (tmp_path / "imported").exists()
    run(f"{predict} --out {tmp_path}/found.json --import {module}".split())
    assert json.loads((tmp_path / "found.json").read_text()) == []  # its key came along


@pytest.mark.parametrize(
    ("name", "message"),
    [("nowhere", "no such module"), ("gone/a.py", "no such module"), ("json.py", "Rename yours")],
)
def test_a_module_that_cannot_be_had_is_one_message(name, message, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    assert fsdet(f"train --import {name} --data nothing --out nothing") == 2
    assert message in capsys.readouterr().err
