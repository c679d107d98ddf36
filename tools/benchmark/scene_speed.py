"""Whole commands on a large GeoTIFF with a trained model: SAHI, fsdet, and fsdet in int8.

The scene is a mosaic of labelled images, so that each command's AP is known too.
"""

import argparse
import os
import platform
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli import console
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.scenes import generate_scenes
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import score
from tools.benchmark.commands.predicting import sahi
from tools.benchmark.mosaic import mosaic
from tools.benchmark.processes import Contest, fsdet
from tools.benchmark.rows import table
from tools.benchmark.twins import save_for_detectron2

TARGETS = {"`predict` in fp32": 1.5, "`predict` in int8": 3}


def processor() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return f"{platform.processor()}, {os.cpu_count()} CPUs"
    lines = (line.partition(":") for line in info.read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = [flag for flag in facts.get("flags", "").split() if "vnni" in flag or "int8" in flag]
    return (
        f"{facts.get('model name', platform.machine())} (family {facts.get('cpu family')}, model "
        f"{facts.get('model')}), {os.cpu_count()} CPUs, {' '.join(flags) or 'no VNNI'}"
    )


def run(args: argparse.Namespace, folder: Path) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # int8 is for CPUs
    save_for_detectron2(file := ModelFile.load(args.model), folder)
    data = args.data or generate_scenes(folder / "scenes", train=64, test=100)
    source = load_dataset(data, "eval")
    known = resolve_names(file.classes, source.classes, source.source)
    labels = mosaic(source, args.side, scene := folder / "scene.tif")
    if not (int8 := args.int8):
        int8 = folder / "int8.onnx"
        fsdet("", "export", "--model", args.model, "--out", int8, "--int8", "--data", data).run()

    def ap50(_: str) -> float:
        by_class = score(read_results(out, labels), labels, metric="voc12").classes
        return float(np.mean([ap for c, ap in by_class.items() if ap is not None and c in known]))

    contest = Contest(folder / "out", args.rounds)
    out, floor = contest.out / "found.json", file.card().scoring_floor
    predict = ["predict", scene, "--out", out, "--min-score", floor, "--model"]
    models = zip(TARGETS, (args.model, int8), strict=True)
    ours = [fsdet(name, *predict, model, result=ap50) for name, model in models]
    rows = list(contest.rows(replace(sahi(file, folder, scene, out), result=ap50), *ours))
    print(table([replace(row, at_least=TARGETS[row.work]) for row in rows]))
    aps = {name: ap for row in rows for name, ap in row.results.items()}
    print("AP50 (voc12):", ", ".join(f"{name} {ap:.1f}" for name, ap in aps.items()))
    print(f"{args.side} px, {len(labels.records[0]['annotations'])} objects; {processor()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.benchmark.scene_speed", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="upright, such as `train` writes")
    parser.add_argument("--data", help="labelled images that suit it (default: generated scenes)")
    parser.add_argument("--int8", type=Path, help="its int8 export (default: made on --data)")
    parser.add_argument("--side", type=int, default=10_000, help="of the scene, in pixels")
    parser.add_argument("--rounds", type=int, default=1, help="turns to take the median of")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(console.run(lambda: run(parser.parse_args(), Path(scratch)), "scene_speed"))
