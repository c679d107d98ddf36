"""`fsdet adapt --config-file hald` as stock Detectron2 does it: a whole run, in its own process."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import torch

from fsdet.api.configuring import fine_tuning_config
from fsdet.checkpoint import surgery
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.cli import arguments, console
from fsdet.data.loading import load_dataset
from fsdet.data.shots import draw_shots
from fsdet.data.training_set import TrainingSet
from fsdet.engine.solver import fit_schedule, learning_rate
from fsdet.progress import progress_bar
from tools.benchmark.stock import stock_model, stock_stepper


def run(args: argparse.Namespace, options: list[str]) -> None:
    base = ModelFile.load(args.model)
    cfg = fine_tuning_config(base, "hald", options)
    shots = draw_shots(load_dataset(args.data, "train", subset=args.subset), args.shots, args.seed)
    start = surgery.randinit(base, shots.classes)
    set_classes(cfg, start.counts, start.novel)
    torch.manual_seed(cfg.SEED)
    model, data = stock_model(cfg), TrainingSet(shots, cfg)
    model.load_state_dict({name: start.weights[name] for name in model.state_dict()})
    fit_schedule(cfg, len(data), sum(parameter.numel() for parameter in model.parameters()))
    step = stock_stepper(cfg, model)
    for number in progress_bar(range(cfg.SOLVER.MAX_ITER), desc="Stock", unit="step"):
        batch = list(map(data.load, data.draw(number, cfg.SOLVER.IMS_PER_BATCH)))
        step(batch, learning_rate(cfg.SOLVER, number))
    trained = replace(
        start, config=cfg, weights=model.state_dict(), thresholds=default_thresholds(cfg)
    )
    trained.save(args.out / "model.pth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, kind in {"model": Path, "data": str, "out": Path, "shots": int, "seed": int}.items():
        parser.add_argument(f"--{flag}", type=kind, required=True)
    parser.add_argument("--subset")
    words, options = arguments.split_options(sys.argv[1:])
    sys.exit(console.run(lambda: run(parser.parse_args(words), options), "stock_hald"))
