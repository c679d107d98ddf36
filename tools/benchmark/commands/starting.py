"""What a process costs before it does any work."""

from collections.abc import Iterator

from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import Program, api, fsdet
from tools.benchmark.rows import Row


def usage(bench: Bench) -> Iterator[Row]:
    yield from bench.rows(fsdet("`--help`", "--help"), limit=0.3)


def start_up(bench: Bench) -> Iterator[Row]:
    floor = Program("`import torch, torchvision`", ["-c", "import torch, torchvision"])
    yield from bench.rows(floor, note="no program that runs a model can take less")
    yield from bench.rows(api("load", bench.model), *bench.detectors())
