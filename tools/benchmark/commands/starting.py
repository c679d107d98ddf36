"""What a process costs before it does any work."""

from collections.abc import Iterator

from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import Program, api, fsdet
from tools.benchmark.rows import Row


def usage(bench: Bench) -> Iterator[Row]:
    yield from bench.rows(fsdet("`--help`", "--help"), limit=0.3)


def start_up(bench: Bench) -> Iterator[Row]:
    imports = "import torch, torchvision"
    uncollected = f"import gc; gc.disable(); {imports}; gc.freeze()"
    yield from bench.rows(
        Program(f"`{imports}`", ["-c", imports]),
        Program(f"`{imports}`, with no garbage collection", ["-c", uncollected]),
    )
    yield from bench.rows(api("load", bench.model), *bench.detectors())
