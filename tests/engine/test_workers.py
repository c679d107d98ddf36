"""Two processes give what one gives."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fsdet.cli import train_net
from tests.tiny import DENSE, TINY, fsdet

ROOT = Path(__file__).resolve().parents[2]


def assert_same_model(one, other):
    first, second = (torch.load(folder / "model.pth")["model"] for folder in (one, other))
    torch.testing.assert_close(first, second, atol=1e-5, rtol=0)


def test_under_torchrun_also_when_a_worker_has_no_foreground(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for path in sorted(data.glob("Annotations/trainval*"))[::2]:  # a batch is one image a worker
        path.write_text("<annotation></annotation>")
    (tmp_path / "run.yaml").write_text(
        f"_BASE_: small\nDATASETS: {{TRAIN: [{data}], TEST: [{data}]}}\n"
        "MODEL: {LADCW: {ENABLED: true}, CBC: {ENABLED: true}, RGAM: {ENABLED: true}}"
    )
    words = f"--config-file {tmp_path}/run.yaml {TINY} SOLVER.MAX_ITER 6 SOLVER.IMS_PER_BATCH 2"
    # So few proposals that the workers' numbers of RoIs differ.
    words += (
        " MODEL.RPN.POST_NMS_TOPK_TRAIN 10 SOLVER.BASE_LR 0.001 MODEL.ROI_HEADS.SCORE_THRESH_TEST 0"
    )
    assert train_net.main(f"{words} OUTPUT_DIR {tmp_path}/one".split()) == 0
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    command = f"{torchrun} --module tools.train_net {words} OUTPUT_DIR {tmp_path}/two"
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("class (voc07)") == 1
    assert_same_model(tmp_path / "one", tmp_path / "two")
    one, two = (
        json.loads((tmp_path / n / "scores.json").read_text())[str(data)] for n in ("one", "two")
    )
    assert two["classes"] == pytest.approx(one["classes"], abs=1e-3)
    assert two["false_alarms_per_image"] == one["false_alarms_per_image"]


def test_num_gpus_with_the_default_recipe(scenes, base_model, tmp_path):
    command = f"adapt --model {base_model} --data {scenes} --shots 2 {DENSE} SOLVER.MAX_ITER 2"
    assert fsdet(f"{command} --out {tmp_path}/one") == 0
    two = [sys.executable, "-m", "fsdet", *f"{command} --out {tmp_path}/two --num-gpus 2".split()]
    done = subprocess.run(two, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path}/two/model.pth\n"), done.stderr
    assert_same_model(tmp_path / "one", tmp_path / "two")

    done = subprocess.run(two, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "holds a run" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_worker_that_the_system_kills_is_named(monkeypatch, capsys):
    def spawn(*_):
        raise torch.multiprocessing.ProcessExitedException("", 1, 0, -9, "SIGKILL")

    monkeypatch.setattr(torch.multiprocessing, "spawn", spawn)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert fsdet("train --data data --out out --num-gpus 2") == 2
    assert "Worker 1 was stopped by SIGKILL" in capsys.readouterr().err


def test_a_worker_lets_go_of_its_group(tmp_path):
    code = f"""import os, weakref, torch
from fsdet import workers
os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
with workers.joined({(tmp_path / "meeting").as_uri()!r}):
    group = weakref.ref(torch.distributed.group.WORLD)
    import fsdet.api.training
assert group() is None"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
