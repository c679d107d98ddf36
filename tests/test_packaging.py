"""What gets shipped, and the script that builds the environment."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

import fsdet
from tools import make_env

ROOT = Path(__file__).resolve().parents[1]


def build(hook, source):
    """Call one of setuptools' build hooks, which needs no network, and return what it made."""
    script = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True)
    (archive,) = (source / "dist").iterdir()
    return archive


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the tracked files, so that nothing left in the checkout can hide an omission."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    copy = tmp_path_factory.mktemp("source")
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """The wheel, built from the sdist so that both are checked."""
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(build("build_sdist", source)) as sdist:
        sdist.extractall(folder, filter="data")
    with zipfile.ZipFile(build("build_wheel", next(folder.iterdir()))) as archive:
        yield archive


def test_the_wheel_holds_every_module_and_config_and_nothing_else(source, wheel):
    modules = {str(path.relative_to(source)) for path in source.glob("fsdet/**/*.py")}
    configs = {f"fsdet/{path.relative_to(source)}" for path in source.glob("configs/**/*.yaml")}
    modules |= {str(path.relative_to(source)) for path in source.glob("fsdet/report/templates/*")}
    assert configs
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == modules | configs


def test_the_wheel_has_the_program_and_the_licence(wheel):
    info = zipfile.Path(wheel, f"fsdet-{fsdet.__version__}.dist-info/")
    assert PathDistribution(info).entry_points["fsdet"].value == "fsdet.cli.main:main"
    assert any(name.endswith("/LICENSE") for name in wheel.namelist())


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_specs_are_those_that_a_yaml_parser_reads(kind):
    expected = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    expected[expected.index("detectron2=0.6")] = f"detectron2=0.6[build={kind}*]"
    assert make_env.read_specs(kind) == expected


class Checkout:
    """A folder with the set-up script, and stand-ins for the programs that it calls."""

    def __init__(self, root):
        self.root = root
        for folder in ("tools", "programs"):
            (root / folder).mkdir(parents=True)
        for name in ("tools/make_env.py", "environment.yml"):
            shutil.copy(ROOT / name, root / name)
        self.program("nvidia-smi", "echo No devices were found; exit 6")
        self.program("python", "exit 0")
        self.program(
            "micromamba", "echo >> builds; mkdir -p .conda/bin; cp programs/python .conda/bin"
        )

    def program(self, name, script):
        path = self.root / "programs" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def make_env(self, *arguments):
        command = [sys.executable, "tools/make_env.py", *arguments]
        env = {"PATH": f"{self.root / 'programs'}:{os.defpath}"}
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)

    def builds_after(self, *arguments):
        """Run the script, and count the environments built so far."""
        self.make_env(*arguments).check_returncode()
        return len((self.root / "builds").read_text())

    def installed_build(self):
        return json.loads((self.root / ".conda" / make_env.RECEIPT.name).read_text())["build"]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "with space")


def test_the_environment_is_rebuilt_only_when_stale(checkout, tmp_path):
    assert checkout.builds_after() == 1
    assert checkout.builds_after() == 1
    with (checkout.root / "environment.yml").open("a") as file:
        file.write("  - scipy\n")
    assert checkout.builds_after() == 2
    checkout.root = checkout.root.rename(tmp_path / "moved")
    assert checkout.builds_after() == 3


def test_an_unfinished_environment_is_built_again(checkout):
    checkout.program("python", "exit 1")
    failure = checkout.make_env()
    assert failure.returncode == 1
    assert "Traceback" not in failure.stderr
    checkout.program("python", "exit 0")
    assert checkout.builds_after() == 2


def test_the_build_follows_the_gpu_until_one_is_chosen(checkout):
    checkout.make_env()
    assert checkout.installed_build() == "cpu"
    shutil.rmtree(checkout.root / ".conda")
    checkout.program("nvidia-smi", "echo GPU 0: NVIDIA T4")
    checkout.make_env()
    assert checkout.installed_build() == "cuda"
    checkout.make_env("cpu")
    checkout.make_env()
    assert checkout.installed_build() == "cpu"


def test_windows_is_sent_to_wsl2(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["make_env.py"])
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.delattr(make_env, "build_environment")
    monkeypatch.delattr(make_env, "RECEIPT")
    with pytest.raises(SystemExit, match="WSL2"):
        make_env.main()


def test_pip_and_conda_are_given_the_same_bounds(wheel):
    info = zipfile.Path(wheel, f"fsdet-{fsdet.__version__}.dist-info/")
    conda = [spec.replace("pytorch", "torch") for spec in make_env.read_specs("cpu")]
    theirs = {one.name: one.specifier for one in map(Requirement, filter(is_bound, conda))}
    for one in map(Requirement, filter(is_bound, PathDistribution(info).requires)):
        if "opencv" not in one.name:  # conda's has another name
            assert theirs[one.name.replace("-", "_")] == one.specifier


def is_bound(spec):
    return ">=" in spec
