"""A sweep of 3 methods x 4 shot counts x 5 seeds, against stock Detectron2 cell by cell.

Either would take hours, so both totals are extrapolated from samples, as the output says.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from tabulate import tabulate

from fsdet.api.configuring import fine_tuning_config, training_config
from fsdet.api.sweep.request import Recipe, Sweep
from fsdet.api.sweep.running import run_sweep
from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.cli import arguments, console
from fsdet.data.loading import load_dataset
from fsdet.data.scenes import BASE_CLASSES, NOVEL_CLASSES, generate_scenes
from fsdet.data.shots import draw_shots
from fsdet.engine.solver import fit_schedule
from fsdet.errors import UserError
from fsdet.inference.predictor import Predictor
from fsdet.report.sweep_results import CellResult
from tools.benchmark.stock import stock_model
from tools.benchmark.timing import race
from tools.benchmark.upright import predicting, share_weights, stock_step
from tools.benchmark.workload import IMAGES, tame, workload

METHODS, SEEDS = ("tfa_fc", "tfa_cos", "hald"), 5
TEST_IMAGES, PAPER_STEPS = 279, 10_000  # the images of the NWPU chips; HALD-FSOD's schedule
_SAMPLE_IMAGES = 8

_ABOUT = """
`{model}`, {size} px, fp32, {threads} threads, generated scenes, random weights.
Measured: one seed of the sweep from a cold cache, with each of its {cells} cells cut to one pass
over its shots and scored on {sample} images ({seconds:.0f} s). Then sample steps and predictions
of stock's cells, in turns with ours.
Extrapolated: the other steps, {images} test images, and {seeds} seeds as {seeds} times one, which
charges us for features and backbone passes that the seeds of a real sweep share. Stock is charged
for steps and predictions alone: not for building models, reading images, saving or computing AP."""


@dataclass(frozen=True)
class Sample:
    cells: list[CellResult]
    seconds: float
    image_seconds: float  # of one test image through every model
    default_steps: dict[int | None, int]  # by shots


def sample_sweep(model: str, size: int, shots: Sequence[int], options: list[str]) -> Sample:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = generate_scenes(
            folder / "data", train=10 * max(shots), test=_SAMPLE_IMAGES, size=size
        )
        parameters = _save_base(model, options, folder / "base.pth")
        # The rate only has to keep random weights finite.
        short = ["SOLVER.EPOCHS", "1", "SOLVER.BASE_LR", "0.001"]
        methods = list(map(Recipe, METHODS))
        sweep = Sweep(
            str(data), methods, [folder / "base.pth"], shots=shots, seeds=1, options=short
        )
        predict, times = Predictor.run, []

        def timed_predict(*given: Any, **named: Any) -> Any:
            start = time.perf_counter()
            for found in predict(*given, **named):
                times.append(time.perf_counter() - start)
                yield found
                start = time.perf_counter()

        with patch.object(Predictor, "run", timed_predict):
            start = time.perf_counter()
            results = run_sweep(sweep, folder / "sweep")
            seconds = time.perf_counter() - start
        if results.failed or len(times) != _SAMPLE_IMAGES:
            raise UserError("The sample did not run in one pass without a failure.")

        base, training = ModelFile.load(folder / "base.pth"), load_dataset(data, "train")
        steps: dict[int | None, int] = {}
        for count in shots:
            cfg = fine_tuning_config(base, "hald")
            fit_schedule(cfg, len(draw_shots(training, count, 0).records), parameters)
            steps[count] = cfg.SOLVER.MAX_ITER
    return Sample([cell for cell in results.cells if cell.steps], seconds, median(times), steps)


def _save_base(model: str, options: list[str], path: Path) -> int:
    cfg = training_config(model, [*options, "SOLVER.AMP.ENABLED", "False"])
    set_classes(cfg, dict.fromkeys(BASE_CLASSES, 100), ())
    network = build_model(cfg)
    tame(network)
    weights = network.state_dict()
    weights["roi_heads.box_predictor.cls_score.bias"][-1] = 4  # most RoIs are background
    ModelFile(cfg, weights, default_thresholds(cfg), NOVEL_CLASSES, ("random weights",)).save(path)
    return network.parameter_count


def sample_steps(model: str, size: int, options: list[str]) -> tuple[dict[str, list[float]], float]:
    """Stock's and our seconds for a step of each method, and stock's for a prediction."""
    steps = {}
    for method in METHODS:
        with workload(f"{model} {method}", size, " ".join(options)) as work:
            theirs, ours = stock_step(work), work.stepper()
            for _ in range(IMAGES // work.cfg.SOLVER.IMS_PER_BATCH):
                ours()  # fills the cache, which the sample sweep has paid for
            steps[method] = race(theirs, ours)
    with workload(model, size, " ".join(options)) as work:
        work.admit_detections()
        stock = stock_model(work.cfg)
        share_weights(work, stock)
        return steps, race(predicting(stock, work))[0]


def run(args: argparse.Namespace, options: list[str]) -> None:
    sample = sample_sweep(args.config_file, args.size, args.shots, options)
    steps, prediction = sample_steps(args.config_file, args.size, options)
    measured = [[f"`{method}` step", *seconds] for method, seconds in steps.items()]
    measured.append(
        ["A test image, all cells of a seed", prediction * len(sample.cells), sample.image_seconds]
    )
    print(tabulate(measured, ["Measured", "Detectron2, s", "Ours, s"], "github", floatfmt=".3g"))

    default = sample.default_steps
    schedules = {
        f"Default, {min(default.values()):,} to {max(default.values()):,} steps": default,
        f"The paper's, {PAPER_STEPS:,} steps": dict.fromkeys(default, PAPER_STEPS),
    }
    totals = []
    for title, schedule in schedules.items():
        theirs = prediction * TEST_IMAGES * len(sample.cells)
        ours = sample.seconds + sample.image_seconds * (TEST_IMAGES - _SAMPLE_IMAGES)
        for cell in sample.cells:
            theirs += steps[cell.row][0] * schedule[cell.shots]
            ours += steps[cell.row][1] * (schedule[cell.shots] - (cell.steps or 0))
        totals.append([title, SEEDS * theirs / 3600, SEEDS * ours / 3600, theirs / ours])
    header = [
        f"Extrapolated, {SEEDS * len(sample.cells)} cells",
        "Detectron2, h",
        "Ours, h",
        "Ratio",
    ]
    print(f"\n{tabulate(totals, header, 'github', floatfmt='.2f')}")
    print(
        _ABOUT.format(
            cells=len(sample.cells),
            sample=_SAMPLE_IMAGES,
            seconds=sample.seconds,
            model=args.config_file,
            size=args.size,
            threads=torch.get_num_threads(),
            images=TEST_IMAGES,
            seeds=SEEDS,
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.sweep", description=__doc__)
    parser.add_argument("--config-file", default="r101", help="the model (default: the paper's)")
    parser.add_argument("--size", type=int, default=400, help="of the images, in pixels")
    parser.add_argument("--shots", type=int, nargs="+", default=[3, 5, 10, 20])
    words, keys = arguments.split_options(sys.argv[1:])
    sys.exit(console.run(lambda: run(parser.parse_args(words), keys), "benchmark"))
