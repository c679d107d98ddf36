"""What is handed to Slurm, and what comes of a job that vanishes, with stand-ins for its tools."""

import os

import pytest

from fsdet.api.sweep import workers
from tests.tiny import fsdet

pytest.importorskip("submitit")


@pytest.fixture
def sweep(base_model, scenes, tmp_path, monkeypatch):
    """A function from what `sbatch` does to the exit status of a sweep of four cells."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(workers.time, "sleep", lambda _: None)

    def run(sbatch):
        for name, text in {"sbatch": sbatch, "squeue": "echo 99", "srun": ""}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        cells = f"--model {base_model} --data {scenes} --config-file hald --shots 1 --seeds 4"
        slurm = "--jobs 3 --slurm partition=gpu cpus-per-task=4"
        return fsdet(f"sweep {cells} --out {tmp_path / 'out'} {slurm}")

    return run


def test_cells_of_an_array_that_vanished_have_failed(sweep, tmp_path, capsys):
    assert sweep(f'cat "$1" >> {tmp_path}/scripts; echo Submitted batch job 7') == 2
    scripts = (tmp_path / "scripts").read_text()
    for option in ("array=0-2%3", "partition=gpu", "cpus-per-task=4"):
        assert f"#SBATCH --{option}\n" in scripts
    assert "--time" not in scripts
    printed = capsys.readouterr().out
    assert "failed (4 of 4)" in printed and "Its job was stopped" in printed


def test_a_refusal_is_passed_on(sweep, capsys):
    assert sweep("echo no such partition >&2; exit 1") == 2
    assert "Slurm refused the jobs: no such partition" in capsys.readouterr().err
