"""Print each ratio as a table, and write it as JSON."""

import argparse
import logging
import platform
import sys
from dataclasses import asdict
from pathlib import Path

import torch
from tabulate import tabulate

from fsdet.cli import console
from fsdet.files import write_json
from fsdet.runtime import choose_device
from tools.benchmark import oriented, upright

GROUPS = {
    group.__name__: group
    for group in (
        upright.fine_tuning,
        upright.base_training,
        upright.prediction,
        oriented.oriented_models,
        oriented.oriented_det,
        oriented.operators,
    )
}


def run(groups: list[str], out: Path) -> None:
    rows = []
    for group in groups:
        for row in GROUPS[group]():
            logging.getLogger("fsdet").info("%s: %.2fx %s", row.work, row.ratio, row.peer)
            rows.append(row)
    device = choose_device()
    machine = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
    }
    body = [
        [
            r.work,
            r.peer,
            f"{r.peer_seconds:.3g}",
            f"{r.our_seconds:.3g}",
            f"{r.ratio:.2f}",
            f"{r.at_least:.3g}",
        ]
        for r in rows
    ]
    header = ["Work", "Against", "Theirs, s", "Ours, s", "Ratio", "At least"]
    print(tabulate(body, header, tablefmt="github", disable_numparse=True))
    print(", ".join(f"{key} {value}" for key, value in machine.items()))
    write_json(out, machine | {"rows": [asdict(row) | {"ratio": row.ratio} for row in rows]})
    print(f"JSON: {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--json", type=Path, default=Path("runs/benchmark.json"))
    args = parser.parse_args()
    sys.exit(console.run(lambda: run(args.only, args.json), "benchmark"))
