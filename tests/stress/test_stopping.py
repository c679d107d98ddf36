"""Stopped at any moment, a command leaves nothing corrupt, and resumes to the same result."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
from typing import NamedTuple

import numpy as np
import pyogrio.raw
import pytest
import yaml
from PIL import Image

from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.engine.run_folder import fingerprint
from tests.rasters import noise, write_raster
from tests.stress.faults import fill, kill, limit_files, run
from tests.tiny import DENSE, TINY

KILLS, SEED = int(os.environ.get("KILLS", 20)), os.environ.get("STRESS_SEED", "0")
SHORT = "MODEL.DEVICE cpu SOLVER.IMS_PER_BATCH 2 SOLVER.CHECKPOINT_PERIOD 2"
# By job: the command, what makes it go on, and the files of its result.
JOBS = {
    "train": (
        f"train --data {{data}} --out {{out}} {TINY} {SHORT} SOLVER.MAX_ITER 8",
        "--resume",
        "model.pth",
    ),
    "adapt": (
        f"adapt --model {{model}} --data {{data}} --shots 1 --out {{out}} {SHORT} "
        f"{DENSE} SOLVER.MAX_ITER 10",
        "--resume",
        "model.pth",
    ),
    "hald": (
        f"adapt --model {{model}} --data {{data}} --shots 1 --out {{out}} {SHORT} "
        "SOLVER.MAX_ITER 10 --config-file hald",
        "--resume",
        "model.pth",
    ),
    "sweep": (
        f"sweep --model {{model}} --data {{data}} --shots 1 --seeds 1 --out {{out}} {SHORT} "
        f"{DENSE} SOLVER.MAX_ITER 3 TEST.MIN_SCORE 0.1 --config-file tfa_fc best",
        "",
        "results.json cells/*/changes.pth",
    ),
    "predict": (
        "predict --model {model} {scene} --out {out}/found.gpkg --min-score 0.01 "
        "MODEL.DEVICE cpu INPUT.TILE.SIZE 128 INPUT.TILE.OVERLAP 32",
        "--resume",
        "found.gpkg",
    ),
}


def weights_of(path):
    return fingerprint(ModelFile.load(path).weights)


def figures_of(path):
    cells = json.loads(path.read_bytes())["cells"]
    return [[cell[key] for key in ("row", "classes", "false_alarms", "failure")] for cell in cells]


def features_of(path):
    *_, shapes, columns = pyogrio.raw.read(path)
    return list(zip(shapes, *columns, strict=True))


RESULTS = {".pth": weights_of, ".json": figures_of, ".gpkg": features_of}
READERS = {
    ".pth": read_tensor_file,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".yaml": lambda path: yaml.safe_load(path.read_bytes())["VERSION"],
    ".npz": lambda path: dict(np.load(path)),
    ".png": lambda path: Image.open(path).load(),
    ".gpkg": features_of,
}


class Job(NamedTuple):
    command: str  # with {out} to fill in
    going_on: str
    files: str
    seconds: float = 0.0  # that it takes undisturbed
    expected: dict | None = None

    def result(self, out):
        paths = [path for pattern in self.files.split() for path in out.glob(pattern)]
        return {path.relative_to(out): RESULTS[path.suffix](path) for path in paths}

    def check_recovery(self, out, story):
        for path in out.rglob("[!.]*"):
            if path.suffix in READERS and path.name != "metrics.json":  # a log, begun anew
                READERS[path.suffix](path)
        resumed = run(f"{self.command.format(out=out)} {self.going_on}")
        # Once a prediction has its file, there is nothing to resume.
        assert resumed.status == 0 or "found.gpkg exists" in resumed.messages, resumed.messages
        is_same = self.result(out) == self.expected
        assert is_same, f"{story}, it resumed to another result:\n{resumed.messages}"
        for metrics in out.rglob("metrics.json"):
            steps = [json.loads(line)["iteration"] for line in metrics.read_text().splitlines()]
            assert steps == sorted(set(steps)) != []
        assert not list(out.rglob("*.partial")), story
        shutil.rmtree(out)


@pytest.fixture(scope="module", params=JOBS)
def job(request, scenes, base_model, tmp_path_factory):
    folder, (command, going_on, files) = tmp_path_factory.mktemp("whole"), JOBS[request.param]
    scene = write_raster(folder / "scene.tif", noise(500, 600))
    command = command.format(data=scenes, model=base_model, scene=scene, out="{out}")
    job, whole = Job(command, going_on, files), run(command.format(out=folder / "out"))
    assert whole.status == 0, whole.messages
    expected = job.result(folder / "out")
    assert expected and all(expected.values())
    return job._replace(seconds=whole.seconds, expected=expected)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of its own, or None where mounting one is not allowed."""
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path]
    is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
    yield tmp_path if is_mounted else None
    if is_mounted:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def stop_repeatedly(job, out, attempt):
    """Until `attempt(moment, generator)` has stopped the job `KILLS` times, as it says."""
    generator, stops, seconds = random.Random(f"{SEED}/{job.files}"), 0, job.seconds
    for _ in range(10 + 5 * KILLS):
        moment = generator.uniform(0, seconds)
        ended = attempt(moment, generator)
        if ended.status == 0:  # the fault came too late, or left room enough
            seconds = ended.seconds
        else:
            stops += 1
        job.check_recovery(out, f"Stopped after {moment:.2f} s")
        if stops == KILLS:
            return
    pytest.fail(f"Only {stops} faults stopped the command.")


def test_killed(job, tmp_path):
    def attempt(moment, _):
        ended = run(job.command.format(out=tmp_path / "out"), kill, moment)
        assert ended.status in (0, -signal.SIGKILL), ended.messages
        return ended

    stop_repeatedly(job, tmp_path / "out", attempt)


def test_with_a_full_disk(job, small_disk, tmp_path):
    if not (small_disk or hasattr(resource, "prlimit")):
        pytest.skip("needs to mount a tmpfs, or to limit another process's files")
    filler = tmp_path / "filler"

    def attempt(moment, generator):
        spare = int(2 ** generator.uniform(6, 18))  # so that writes also fail halfway

        def fault(process):
            fill(filler, spare) if small_disk else limit_files(process, spare)

        ended = run(job.command.format(out=tmp_path / "out"), fault, moment)
        filler.unlink(missing_ok=True)
        assert ended.status in (0, 2) and "Traceback" not in ended.messages, ended.messages
        return ended

    stop_repeatedly(job, tmp_path / "out", attempt)
