"""The commands keep each tensor on the right device. `test_on_gpu.py` needs a real one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.tiny import DENSE, TINY

ROOT = Path(__file__).resolve().parents[1]
FEW = f"{DENSE} SOLVER.MAX_ITER 3 SOLVER.IMS_PER_BATCH 2 MODEL.DEVICE auto"


@pytest.mark.skipif(torch.__version__ < "2.10", reason="older ones have no devices in Python")
def test_the_commands_run_on_a_second_device(scenes, tmp_path):
    data, base = f"--data {scenes}", f"--model {tmp_path}/base/model.pth"
    train, adapt = f"train {data} --novel airplane", f"adapt {data} --shots 1 --config-file"
    on_disk = "CACHE.MEMORY_GB 0"
    commands = [
        f"{train} --out {tmp_path}/base {TINY} {FEW}",
        f"{train} --out {tmp_path}/oriented --config-file fgo2d_small {TINY} {FEW}",
        f"{adapt} hald {base} --out {tmp_path}/hald {FEW} {on_disk}",
        f"{adapt} tfa_cos {base} --out {tmp_path}/tfa {FEW}",
        f"{adapt} best --model {tmp_path}/oriented/model.pth --out {tmp_path}/best {FEW}",
        f"predict {scenes}/JPEGImages --model {tmp_path}/best/model.pth --min-score 0.001 "
        f"--out {tmp_path}/found.json",
        f"export --model {tmp_path}/hald/model.pth --out {tmp_path}/model.onnx",
        f"sweep {data} {base} --config-file best --shots 1 --seeds 1 --out {tmp_path}/sweep {FEW}",
    ]
    subprocess.run([sys.executable, "-m", "tests.pretend_gpu", *commands], check=True, cwd=ROOT)
    for run in ("base", "oriented", "hald", "tfa", "best"):
        assert "pretend:0" in (tmp_path / run / "log.txt").read_text()
    assert json.loads((tmp_path / "found.json").read_text())
