"""What CONTRIBUTING.md says can be added. `data/test_documented_labels.py` adds a label format.

A command with `--import` has a process of its own, since an import cannot be undone.
"""

import csv
import json
import runpy
import subprocess
import sys
from itertools import pairwise

import pytest

from fsdet.cli import train_net
from fsdet.data.benchmarks import BENCHMARKS, Benchmark
from tests.documented.pages import PAGES, ROOT, examples
from tests.documented.stand_ins import write_benchmark
from tests.tiny import DENSE, TINY, fsdet
from tools.benchmark import __main__ as benchmark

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
OWN_TIMING = """
from tools.benchmark.processes import fsdet

def version(bench):
    yield from bench.rows(fsdet("`--version`", "--version"))
"""


def run(command):
    words = [sys.executable, "-m", "fsdet", *command]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("example", IMPORTING, ids=lambda example: example.page)
def test_the_example_loss_reaches_a_sweeps_table(example, scenes, base_model, tmp_path):
    ours = {"--model": base_model, "--data": scenes, "--shots": 1, "--out": tmp_path}
    words = [str(ours.get(flag, word)) for flag, word in pairwise(example.words)]
    assert "centre" in run([*words, "--seeds", "1", "--keep-models", "SOLVER.MAX_ITER", "2"])
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig") as stream:
        cells = {row["method"]: tmp_path / row["folder"] for row in csv.DictReader(stream)}
    assert json.loads((cells["centre"] / "metrics.json").read_text())["loss_centre"] > 0
    assert "loss_centre" not in (cells["hald"] / "metrics.json").read_text()
    # A loss is for training only, so the model needs no module afterwards.
    model = cells["centre"] / "model.pth"
    assert fsdet(f"eval --model {model} --data {scenes}") == 0
    more = f"--shots 1 --relearn airplane --out {tmp_path}/more {DENSE} SOLVER.MAX_ITER 1"
    assert fsdet(f"adapt --model {model} --data {scenes} {more}") == 0


def test_a_model_names_the_module_that_it_needs_and_never_imports_it(
    scenes, base_model, tmp_path, capsys, monkeypatch
):
    (module := tmp_path / "shy.py").write_text(OWN_LAYER)
    command = f"adapt --import {module} --model {base_model} --data {scenes} --shots 1"
    command += " --config-file tfa_fc"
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


def test_a_dataset_takes_one_yaml_and_one_registration(tmp_path, monkeypatch):
    harbour = Benchmark(folders=("Harbour",), classes=("ship", "tug", "buoy"), splits=(("tug",),))
    monkeypatch.setitem(BENCHMARKS, "harbour", harbour)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_benchmark(tmp_path / "Harbour", harbour.classes)
    names = "{TRAIN: [harbour_trainval_base1], TEST: [harbour_test_base1]}"
    (tmp_path / "base.yaml").write_text(f"_BASE_: small\nDATASETS: {names}\nOUTPUT_DIR: base\n")

    assert train_net.main(f"--config-file base.yaml {TINY} SOLVER.MAX_ITER 1".split()) == 0
    sweep = "sweep --model base/model.pth --data harbour --splits 1 --shots 1 --seeds 1 --out sweep"
    assert fsdet(f"{sweep} --config-file hald SOLVER.MAX_ITER 1") == 0
    results = json.loads((tmp_path / "sweep" / "results.json").read_bytes())
    assert results["splits"] == {"1": ["tug"]}
    assert set(results["cells"][-1]["classes"]) == set(harbour.classes)


def test_a_timing_takes_one_function_and_one_registration(tmp_path, monkeypatch, capsys):
    (module := tmp_path / "mine.py").write_text(OWN_TIMING)
    monkeypatch.setitem(benchmark.COMMANDS, "version", runpy.run_path(module)["version"])
    assert benchmark.main(["--only", "version", "--json", f"{tmp_path}/rows.json"]) == 0
    (row,) = json.loads((tmp_path / "rows.json").read_bytes())["rows"]
    assert row["our_seconds"] > 0 and "| `--version` " in capsys.readouterr().out
