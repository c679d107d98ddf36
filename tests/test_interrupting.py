"""Ctrl-C, which a terminal sends to every process of a command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest


@pytest.mark.parametrize(
    ("words", "trainings"),
    [
        ("sweep --config-file hald --seeds 2 --jobs 2", 2),
        ("adapt --config-file hald --num-gpus 2", 1),
    ],
)
def test_a_command_of_several_processes_ends_in_one_line(
    base_model, scenes, tmp_path, words, trainings
):
    pytest.importorskip("submitit")
    words += f" --model {base_model} --data {scenes} --shots 1 --out {tmp_path}"
    words += " MODEL.DEVICE cpu SOLVER.MAX_ITER 1000000 SOLVER.BASE_LR 1e-9"
    process = subprocess.Popen(
        [sys.executable, "-m", "fsdet", *words.split()],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    try:
        deadline = time.monotonic() + 200
        while len(list(tmp_path.rglob("metrics.json"))) < trainings:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        os.killpg(process.pid, signal.SIGINT)
        messages = process.communicate(timeout=60)[1]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130, messages
    assert "Traceback" not in messages and messages.count("interrupted") == 1, messages
    assert not list(tmp_path.rglob("failure.txt"))
