"""Whole processes, timed from outside. Only a peer's has the peers' packages on its path."""

import logging
import math
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fsdet.errors import UserError
from tools.benchmark.rows import Row

log = logging.getLogger("fsdet")

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / ".peers"  # where `make bench` installs peers/requirements.txt
_TARGET = 2  # the ratio that every command aims at
_MOST_RUNS, _ENOUGH_SECONDS = 5, 2.5  # a quick program is repeated until it reaches either


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # which start at this process's
    printed: str


@dataclass(frozen=True)
class Program:
    name: str
    words: Sequence[object]  # after `python`
    result: Callable[[str], float] | None = None  # a count or AP, from what it printed or wrote
    is_peer: bool = False
    package: str = ""  # that a peer needs in PEERS
    tolerance: float = 0  # of a peer's result, as a share of ours

    def run(self) -> Run:
        command = [sys.executable, *map(str, self.words)]
        folders = [ROOT, *[PEERS] * self.is_peer, os.environ.get("PYTHONPATH")]
        path = os.pathsep.join(map(str, filter(None, folders)))
        environment = os.environ | {"PYTHONPATH": path}
        with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as messages:
            start = time.perf_counter()
            child = subprocess.Popen(command, stdout=printed, stderr=messages, env=environment)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            printed.seek(0)
            messages.seek(0)
            if child.returncode:
                raise UserError(f"{shlex.join(command)} failed:\n{messages.read()[-2000:]}")
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            return Run(seconds, usage.ru_utime + usage.ru_stime, peak, printed.read())


def fsdet(name: str, *words: object, result: Callable[[str], float] | None = None) -> Program:
    return Program(name, ["-m", "fsdet", *words], result)


def api(job: str, *words: object, result: Callable[[str], float] | None = None) -> Program:
    script = "tools.benchmark.commands.python_api"
    return Program(f"`Detector.{job}`", ["-m", script, job, *words], result)


def peer(
    name: str,
    script: str,
    *words: object,
    result: Callable[[str], float] | None = None,
    package: str = "",
    tolerance: float = 0,
) -> Program:
    """`script` is a module in peers/."""
    words = ("-m", f"tools.benchmark.peers.{script}", *words)
    return Program(name, words, result, True, package, tolerance)


@dataclass(frozen=True)
class Contest:
    """Runs programs in turns, so that a slow moment of the machine falls on all of them."""

    out: Path  # for the programs to write in; it is emptied before each run
    rounds: int = 1  # the fewest runs of a program

    def rows(
        self, *programs: Program, on: str = "", limit: float | None = None, note: str = ""
    ) -> Iterator[Row]:
        """A row for each program of ours, beside the fastest peer. `on` describes the input."""
        present = list(filter(_is_installed, programs))
        runs, results = self._measure(present)
        seconds = {name: median(run.seconds for run in own) for name, own in runs.items()}
        cpu = {name: median(run.cpu_seconds for run in own) for name, own in runs.items()}
        peers = sorted((one for one in present if one.is_peer), key=lambda one: seconds[one.name])
        for ours in (one for one in present if not one.is_peer):
            names = [ours.name, *(one.name for one in peers)]
            yield Row(
                work=", ".join(filter(None, [ours.name, on])),
                peer=peers[0].name if peers else None,
                peer_seconds=seconds[peers[0].name] if peers else None,
                our_seconds=seconds[ours.name],
                at_least=_TARGET if peers else None,
                limit=limit,
                note=note,
                slower_peers={name: seconds[name] for name in names[2:]},
                cpu_seconds={name: cpu[name] for name in names},
                results={name: results[name] for name in names if name in results},
                disagreeing=tuple(
                    one.name
                    for one in peers
                    if one.result
                    and not math.isclose(
                        results[one.name], results[ours.name], rel_tol=one.tolerance
                    )
                ),
            )

    def _measure(self, programs: list[Program]) -> tuple[dict[str, list[Run]], dict[str, float]]:
        runs: dict[str, list[Run]] = {program.name: [] for program in programs}
        results = {}
        while due := [program for program in programs if self._is_due(runs[program.name])]:
            for program in due:
                shutil.rmtree(self.out, ignore_errors=True)
                self.out.mkdir(parents=True)
                runs[program.name].append(run := program.run())
                if program.result:
                    results[program.name] = program.result(run.printed)
        return runs, results

    def _is_due(self, runs: list[Run]) -> bool:
        is_quick = len(runs) < _MOST_RUNS and sum(run.seconds for run in runs) < _ENOUGH_SECONDS
        return is_quick or len(runs) < self.rounds


def _is_installed(program: Program) -> bool:
    if program.package and not PathFinder.find_spec(program.package, [str(PEERS)]):
        log.warning("%s is not in %s, so it is left out.", program.name, PEERS)
        return False
    return True


def last_number(printed: str) -> float:
    return float(printed.split()[-1])
