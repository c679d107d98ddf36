"""`best` needs neither Detectron2 nor POSIX. What needs Detectron2 says so in one message."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fsdet import Detector
from fsdet.data.photos import is_drawn_on
from fsdet.errors import UserError
from tests.tiny import DENSE, fsdet

ROOT = Path(__file__).resolve().parents[1]
# Runs each argument as a command, and prints the exit statuses and the modules that were imported.
PROGRAM = """import json, sys
from fsdet.cli.main import main
statuses = [main(command.split()) for command in sys.argv[1:]]
print(json.dumps([statuses, [name for name, module in sys.modules.items() if module]]))"""


def run(commands, first=""):
    command = [sys.executable, "-c", f"{first}\n{PROGRAM}", *commands]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return *json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_the_default_path_runs_and_its_models_move_between_installs(
    scenes, base_model, tmp_path, eager
):
    brief, image = f"--shots 1 {DENSE} SOLVER.MAX_ITER 2", min(scenes.glob("JPEGImages/*"))
    # A key of an R-CNN makes this install bring in Detectron2's.
    theirs = f"adapt --data {scenes} --boxes oriented {brief} MODEL.RPN.NMS_THRESH 0.5"
    assert fsdet(f"{theirs} --out {tmp_path}/theirs") == 0
    model = f"--model {tmp_path}/ours/model.pth"
    working = [
        f"adapt --data {scenes} --out {tmp_path}/ours {brief}",
        f"predict {model} {image} --min-score 0.001 --out {tmp_path}/found.json",
        f"eval {model} --data {scenes} --out {tmp_path}/report",
        f"adapt --model {tmp_path}/theirs/model.pth --data {scenes} --out {tmp_path}/more {brief}",
        f"demo --data {scenes} --novel ship --out {tmp_path}/demo {brief}",
        f"sweep --data {scenes} --config-file best --seeds 1 --out {tmp_path}/sweep {brief}",
    ]
    refused = [
        f"train --data {scenes} --out {tmp_path}/no",
        f"adapt --data {scenes} --config-file small --out {tmp_path}/no",
        f"predict --model {base_model} {image} --out {tmp_path}/no.json",
        f"import {base_model} --out {tmp_path}/no.pth",
    ]
    first = "import sys; sys.modules['detectron2'] = None"
    first += "; import fsdet.dense.head as head; head._LEAST_CENTRE = 0"  # as `eager` does
    statuses, _, messages = run(working + refused, first)
    assert statuses == [0] * len(working) + [2] * len(refused), messages
    assert messages.count("need Detectron2, and it is not installed") == len(refused)

    found = Detector.load(tmp_path / "ours" / "model.pth").predict(image, min_score=0.001)
    assert len(found) == len(json.loads((tmp_path / "found.json").read_text())) > 0
    assert is_drawn_on(tmp_path / "demo" / "pictures" / "01.jpg")


def test_where_it_is_installed_only_an_rcnn_imports_it(scenes, tmp_path):
    commands = [
        f"adapt --data {scenes} --shots 1 --out {tmp_path}/run {DENSE} SOLVER.MAX_ITER 1",
        f"eval --model {tmp_path}/run/model.pth --data {scenes}",
    ]
    statuses, modules, _ = run(commands)
    assert statuses == [0, 0] and "detectron2" not in modules


@pytest.mark.parametrize(
    "fault",
    [
        ModuleNotFoundError("No module named 'detectron2._C'", name="detectron2._C"),
        ImportError("undefined symbol: _ZN3c10", name="_C", path="/env/detectron2/_C.so"),
    ],
    ids=["missing", "mismatched"],
)
def test_an_extension_that_does_not_load_gets_a_message(base_model, monkeypatch, fault):
    class Failing:
        def find_spec(self, name, *_):
            if name == "detectron2._C":
                raise fault

    monkeypatch.delitem(sys.modules, "detectron2._C")
    monkeypatch.setattr(sys, "meta_path", [Failing(), *sys.meta_path])
    with pytest.raises(UserError, match=r"(?s)built for another PyTorch.*conda-forge detectron2"):
        Detector.load(base_model)


def test_no_module_imports_what_only_posix_has():
    posix = re.compile(r"^\s*(import|from) (fcntl|resource|pwd|grp|termios|pty)\b", re.MULTILINE)
    sources = ROOT.glob("fsdet/**/*.py")
    assert [path for path in sources if posix.search(path.read_text(encoding="utf-8"))] == []
