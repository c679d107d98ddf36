"""A run is repeatable, resumable, and stops early and clearly on bad input."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fsdet.engine.run_folder import claim
from fsdet.engine.trainer import Trainer
from tests.tiny import DENSE, TINY, fsdet, same_weights


@pytest.fixture
def train(scenes):
    return f"train --data {scenes} {TINY} SOLVER.MAX_ITER 6"


def test_the_seed_decides_the_weights(train, base_model, tmp_path):
    for seed in (0, 1):
        assert fsdet(f"{train} --novel airplane --out {tmp_path / str(seed)} SEED {seed}") == 0
    assert same_weights(base_model, tmp_path / "0" / "model.pth")
    assert not same_weights(base_model, tmp_path / "1" / "model.pth")


def test_a_killed_run_resumes_to_the_same_weights(scenes, base_model, tmp_path):
    command = f"adapt --model {base_model} --data {scenes} --shots 2 --config-file hald"
    command += " SOLVER.MAX_ITER 45 CACHE.MEMORY_GB 0"
    assert fsdet(f"{command} --out {tmp_path}/whole") == 0
    killed = f"{command} --out {tmp_path}/killed SOLVER.CHECKPOINT_PERIOD 1"
    process = subprocess.Popen([sys.executable, "-m", "fsdet", *killed.split()])
    while not (tmp_path / "killed" / "checkpoint.pth").exists():
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert not (tmp_path / "killed" / "model.pth").exists()
    assert fsdet(f"{killed} --resume") == 0
    assert "Resuming after step" in (tmp_path / "killed" / "log.txt").read_text()
    assert same_weights(tmp_path / "whole" / "model.pth", tmp_path / "killed" / "model.pth")
    whole, resumed = ({p.name for p in (tmp_path / run).iterdir()} for run in ("whole", "killed"))
    assert whole == resumed

    rows = map(json.loads, (tmp_path / "killed" / "metrics.json").read_text().splitlines())
    events = EventAccumulator(str(tmp_path / "killed" / "tensorboard")).Reload()
    logged = {event.step: event.value for event in events.Scalars("total_loss")}
    assert logged == pytest.approx({row["iteration"]: row["total_loss"] for row in rows})
    assert list(logged) == [19, 39, 44]


@pytest.mark.parametrize("stop", [0, 3, 5])
@pytest.mark.parametrize(
    "options", ["", "--config-file fgo2d_small SOLVER.OPTIMIZER Adam SOLVER.BASE_LR 0.001"]
)
def test_base_training_resumes_from_any_step(train, tmp_path, monkeypatch, stop, options):
    command = f"{train} {options} SOLVER.CHECKPOINT_PERIOD 2"
    assert fsdet(f"{command} --out {tmp_path}/whole") == 0

    def interrupt(trainer):
        if trainer.iter == stop:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "before_step", interrupt)
        assert fsdet(f"{command} --out {tmp_path}/cut") == 130
    assert fsdet(f"{command} --out {tmp_path}/cut --resume") == 0
    assert same_weights(tmp_path / "whole" / "model.pth", tmp_path / "cut" / "model.pth")


def test_accumulating_a_batch_in_pieces_gives_the_same_step(train, tmp_path):
    for size in (0, 3):
        assert (
            fsdet(
                f"{train} --out {tmp_path}/{size} SOLVER.IMS_PER_FORWARD {size} SOLVER.MAX_ITER 2"
            )
            == 0
        )
    whole, pieces = (torch.load(tmp_path / size / "model.pth")["model"] for size in "03")
    torch.testing.assert_close(whole, pieces, atol=1e-6, rtol=1e-4)


def test_a_folder_is_reused_only_when_asked_and_only_by_the_same_run(train, tmp_path, capsys):
    command = f"{train} --out {tmp_path}"
    assert fsdet(command) == 0
    written = (tmp_path / "model.pth").stat().st_mtime_ns
    for more, message in [
        ("", "holds a run"),
        ("--resume SOLVER.BASE_LR 0.002", "the options changed"),
        ("--resume --subset test", "data"),
    ]:
        capsys.readouterr()
        assert fsdet(f"{command} {more}") == 2
        assert message in capsys.readouterr().err.splitlines()[-1]
    with claim(tmp_path, json.loads((tmp_path / "run.json").read_text()), True, False):
        assert fsdet(f"{command} --overwrite") == 2
    assert "Another run is writing" in capsys.readouterr().err
    assert fsdet(f"{command} --resume") == 0
    assert (tmp_path / "model.pth").stat().st_mtime_ns == written
    assert fsdet(f"{command} --overwrite") == 0
    assert (tmp_path / "model.pth").stat().st_mtime_ns > written


def test_divergence_stops_with_the_step_and_the_rate(train, tmp_path, capsys):
    options = "SOLVER.BASE_LR 1e9 SOLVER.WARMUP_ITERS 0 SOLVER.CLIP_GRADIENTS.ENABLED False"
    assert fsdet(f"{train} --out {tmp_path} {options}") == 2
    assert re.search(r"diverged at step \d, at a rate of 1e\+09", capsys.readouterr().err)
    assert not (tmp_path / "model.pth").exists()


def test_empty_images_and_zero_area_boxes_train(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    flat = "<xmin>9</xmin><ymin>9</ymin><xmax>9</xmax><ymax>30</ymax>"
    for number, path in enumerate(sorted((data / "Annotations").iterdir())[2:]):
        objects = f"<object><name>ship</name><bndbox>{flat}</bndbox></object>" * (number % 2)
        path.write_text(f"<annotation>{objects}</annotation>")
    assert (
        fsdet(f"train --data {data} --subset all --out {tmp_path}/run {TINY} SOLVER.MAX_ITER 8")
        == 0
    )
    assert 0 < json.loads((tmp_path / "run" / "metrics.json").read_text())["total_loss"] < 100


@pytest.mark.parametrize(
    ("folder", "damage"),
    [
        ("JPEGImages", lambda data: data[:900]),
        ("JPEGImages", None),
        ("Annotations", lambda data: data[:90]),
    ],
    ids=["cut image", "missing image", "cut labels"],
)
def test_a_bad_file_is_named_before_training(scenes, tmp_path, capsys, folder, damage):
    data = shutil.copytree(scenes, tmp_path / "data")
    path = max((data / folder).iterdir())
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert fsdet(f"train --data {data} --subset all --out {tmp_path}/run {TINY}") == 2
    assert path.stem in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--novel zeppelin", "has no class 'zeppelin'"),
        ("SOLVER.RATE 1", "unknown key, SOLVER.RATE"),
        ("MODEL.WEIGHTS gone.pth", "gone.pth does not exist"),
        ("MODEL.WEIGHTS {base}", "lacks these classes of .*: airplane"),
        (
            "MODEL.WEIGHTS {base} --novel airplane MODEL.FPN.OUT_CHANNELS 8",
            "has other shapes for backbone",
        ),
        (
            "MODEL.WEIGHTS {base} --novel airplane --boxes oriented",
            "trained with MODEL.BOXES upright",
        ),
        ("MODEL.WEIGHTS {base} --novel airplane,ship", "already knows ship"),
        (f"SEED {2**63}", "SEED .* from 0 to under"),
        ("MODEL.DEVICE cuda:99", "no device cuda:99"),
    ],
)
def test_a_mistake_is_one_message_before_training(
    train, base_model, tmp_path, capsys, words, message
):
    assert fsdet(f"{train} --out {tmp_path}/run {words.format(base=base_model)}") == 2
    assert re.search(f"^fsdet train: error: .*{message}", capsys.readouterr().err.splitlines()[-1])
    assert not (tmp_path / "run").exists()


def test_the_largest_seed_trains_and_adapts(train, scenes, tmp_path):
    seed = f"SEED {2**63 - 1} SOLVER.MAX_ITER 2"
    assert fsdet(f"{train} --novel airplane --out {tmp_path} {seed}") == 0
    adapt = f"adapt --model {tmp_path}/model.pth --data {scenes} --shots 1 --out {tmp_path}/new"
    assert fsdet(f"{adapt} {DENSE} {seed}") == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_message(train, tmp_path, capsys):
    command = f"{train} --out {tmp_path} SOLVER.MAX_ITER 1"
    assert fsdet(command) == 0
    for name in ("model.pth", "log.txt"):
        (tmp_path / name).unlink()
    for name in (".model.pth.partial", "log.txt"):
        (tmp_path / name).symlink_to("/dev/full")
    assert fsdet(f"{command} --resume") == 2
    messages = capsys.readouterr().err
    assert "Traceback" not in messages
    assert f"Cannot write {tmp_path}/model.pth: No space left" in messages
