"""Print each ratio as a table, and write it as JSON."""

import argparse
import compileall
import logging
import platform
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import torch

from fsdet.cli import console
from fsdet.errors import UserError
from fsdet.files import write_json
from fsdet.runtime import choose_device, is_fast_gpu
from tools.benchmark import gpu, oriented, upright
from tools.benchmark.commands import (
    converting,
    inspecting,
    loader,
    oriented_scoring,
    predicting,
    recipe,
    scoring,
    starting,
    training,
)
from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import PEERS, ROOT
from tools.benchmark.rows import Row, table

log = logging.getLogger("fsdet")

# A group is a function that yields rows. These time steps and operators within this process.
STEPS = {
    group.__name__: group
    for group in (
        upright.fine_tuning,
        upright.base_training,
        upright.prediction,
        oriented.oriented_models,
        oriented.oriented_det,
        oriented.operators,
        gpu.gpu_steps,
        gpu.gpu_prediction,
    )
}
# These take a `Bench`, and time whole processes.
COMMANDS = {
    group.__name__: group
    for group in (
        starting.usage,
        starting.start_up,
        inspecting.inspect_coco,
        inspecting.inspect_voc,
        scoring.eval_predictions,
        oriented_scoring.eval_oriented,
        scoring.eval_model,
        predicting.predict,
        predicting.predict_scene,
        training.train,
        loader.loader,
        training.adapt,
        recipe.recipe,
        training.sweep,
        training.demo,
        converting.convert,
        gpu.gpu_adapt,
    )
}
_ON_GPU = [name for name in STEPS | COMMANDS if name.startswith("gpu_")]
SETS = {
    "steps": [name for name in STEPS if name not in _ON_GPU],
    "commands": [name for name in COMMANDS if name not in _ON_GPU],
    "gpu": _ON_GPU if torch.cuda.is_available() else [],
}


def measure(group: str, bench: Bench) -> Iterator[Row]:
    if group in COMMANDS:
        yield from COMMANDS[group](bench)
        return
    with patch.object(sys, "path", [*sys.path, str(PEERS)]):  # their peers run in this process
        yield from STEPS[group]()


def run(groups: Sequence[str], bench: Bench, out: Path) -> None:
    machine = {
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
        "FSDET_FAST_GPU": is_fast_gpu(choose_device()),
    }
    rows, records, faults = [], [], []
    for group in groups:
        start = time.perf_counter()
        try:
            for row in measure(group, bench):
                ratio = f", {row.ratio:.2f}x {row.peer}" if row.ratio else ""
                log.info("%s: %.3g s%s", row.work, row.our_seconds, ratio)
                rows.append(row)
                records.append({"group": group, **asdict(row), "ratio": row.ratio})
                write_json(out, machine | {"rows": records})
                if row.disagreeing:
                    faults.append(f"{row.work}: the results differ: {row.results}")
        except UserError as error:  # the other groups are still worth having
            faults.append(f"{group}: {error}")
            log.warning("%s", faults[-1])
        log.info("%s took %.0f s.", group, time.perf_counter() - start)
    if rows:
        print(table(rows))
        print(", ".join(f"{key} {value}" for key, value in machine.items()))
        print(f"JSON: {out}")
    if faults:
        raise UserError("\n".join(faults))


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    names = [*SETS, *STEPS, *COMMANDS]
    about = f"groups, or sets of them: {', '.join(names)}"
    parser.add_argument("--only", nargs="+", choices=names, default=SETS, metavar="G", help=about)
    parser.add_argument("--skip", nargs="+", choices=names, default=[], metavar="G")
    parser.add_argument("--json", type=Path, default=Path("runs/benchmark.json"))
    parser.add_argument("--share", type=float, default=1, help="of each command's input and steps")
    parser.add_argument("--rounds", type=int, default=1, help="the fewest runs of each command")
    about = "folders as tools.accuracy.tasks reads them, for `recipe` (default: generated scenes)"
    parser.add_argument("--tasks", nargs="+", type=Path, default=[], metavar="DIR", help=about)
    args = parser.parse_args(words)
    only, skipped = (
        [group for name in chosen for group in SETS.get(name, [name])]
        for chosen in (args.only, args.skip)
    )
    groups = [group for group in dict.fromkeys(only) if group not in skipped]
    compileall.compile_dir(ROOT / "fsdet", quiet=1)  # as the peers were, when they were installed
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.share, args.rounds, args.tasks)
        return console.run(lambda: run(groups, bench, args.json), "benchmark")


if __name__ == "__main__":
    sys.exit(main())
