"""The share of `fsdet train` that its steps spend waiting for their images.

Run with `train`'s arguments, this trains, and prints the seconds of waiting and of steps.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from fsdet.cli.main import main
from fsdet.engine.feeding import ImageFeed
from fsdet.engine.trainer import Trainer
from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import Program
from tools.benchmark.rows import Row


def loader(bench: Bench) -> Iterator[Row]:
    steps = bench.scaled(20)
    words = ["-m", __name__, "--data", bench.paths[0].parents[1], "--novel", "airplane"]
    words += ["--out", bench.new_folder() / "run", "--config-file", "small"]
    words += ["MODEL.WEIGHTS", bench.model, "SOLVER.MAX_ITER", steps]
    waiting, stepping = map(float, Program("", words).run().printed.split()[-2:])
    note = f"{waiting / stepping:.1%} of the steps' {stepping:.3g} s"
    yield Row(f"Waiting for images in `train`, {steps} steps", None, None, waiting, note=note)


def _train(words: list[str]) -> int:
    seconds: dict[str, float] = {}

    def clocked(owner: type, name: str) -> Any:
        method: Callable[..., Any] = getattr(owner, name)

        def call(*given: Any, **named: Any) -> Any:
            start, result = time.perf_counter(), method(*given, **named)
            seconds[name] = seconds.get(name, 0) + time.perf_counter() - start
            return result

        return patch.object(owner, name, call)

    with clocked(ImageFeed, "batch"), clocked(Trainer, "run_step"):
        status = main(["train", *words])
    if status == 0:
        print(seconds["batch"], seconds["run_step"])
    return status


if __name__ == "__main__":
    sys.exit(_train(sys.argv[1:]))
