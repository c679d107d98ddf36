"""`pip install` alone is enough for `best`, from the wheel and from a git URL.

It needs PyPI and several GB. `PLAIN_PYTHON` names the Python that makes the environment.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fsdet.data.layers import read_layer
from tests.rasters import ground, noise, write_geojson, write_raster
from tests.test_packaging import ROOT, build, source  # noqa: F401
from tests.tiny import DENSE


def run(*words, cwd=None):
    """Without this environment's packages, or the checkout's."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The programs' folder of a new virtual environment. Both installs share its downloads."""
    folder = tmp_path_factory.mktemp("plain")
    run(os.environ.get("PLAIN_PYTHON", sys.executable), "-m", "venv", folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_plain_install_adapts_predicts_scores_and_shows(programs, source, tmp_path, kind):  # noqa: F811
    # The git URL gives the last commit, and the wheel the files as they are.
    package = f"{build('build_wheel', source)}[maps]" if kind == "wheel" else f"git+{ROOT.as_uri()}"
    pip = [programs / "python", "-m", "pip"]
    run(*pip, "uninstall", "--yes", "fsdet")
    run(*pip, "install", package)
    assert "detectron2" not in run(*pip, "freeze").lower()

    def fsdet(command):
        return run(programs / "fsdet", *command.split(), cwd=tmp_path)

    write_raster(tmp_path / "scene.tif", noise(200, 200))
    write_geojson(tmp_path / "boxes.geojson", [ground(10, 10, 42, 42), ground(80, 90, 112, 122)])
    labels = "--data boxes.geojson --images scene.tif --class tank"
    brief = f"{DENSE} SOLVER.MAX_ITER 100"
    assert fsdet(f"adapt {labels} --out run {brief}").strip() == str(Path("run/model.pth"))
    fsdet("predict --model run/model.pth scene.tif --min-score 0.001 --out found.gpkg")
    assert "tank" in fsdet(f"eval --model run/model.pth {labels} --out report")
    assert "Pictures" in fsdet(f"demo --out demo {brief}")
    assert read_layer(tmp_path / "found.gpkg").columns["class"][0] == "tank"
