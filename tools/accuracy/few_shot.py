"""HALD-FSOD's Table 5 with the small model: TFA, then HALF, AMECC and LADCW in turn."""

import argparse
import sys
from pathlib import Path

from fsdet.api.configuring import fine_tuning_config
from fsdet.api.training import adapt
from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli import console
from fsdet.data.loading import load_dataset
from fsdet.data.shots import draw_shots
from tools.accuracy.cells import scores_of, table

TABLE_5 = {
    "tfa_cos": ("tfa_cos", ""),
    "half": ("hald", "MODEL.AMECC.ENABLED False MODEL.LADCW.ENABLED False"),
    "half_amecc": ("hald", "MODEL.LADCW.ENABLED False"),
    "hald": ("hald", ""),
}
ROWS = TABLE_5 | {"hald_flips": ("hald", "INPUT.RANDOM_FLIP horizontal")}


def run(args: argparse.Namespace) -> None:
    base = ModelFile.load(args.model)
    boxes = base.config.MODEL.BOXES
    training = load_dataset(args.data, "train", boxes=boxes)
    test = load_dataset(args.data, "eval", boxes=boxes)
    results = {"base model": [scores_of(base, test)]}
    for shots in args.shots:
        for row in args.rows:
            method, options = ROWS[row]
            cfg = fine_tuning_config(base, method, options.split())
            seeds = results[f"{row}, {shots} shots"] = []
            for seed in range(args.seeds):
                out = args.out / f"{row}_{shots}shot_seed{seed}"
                model = adapt(cfg, base, draw_shots(training, shots, seed), out, resume=True)
                seeds.append(scores_of(model, test))
    print(table(results, {"Base": "bAP50", "Novel": "nAP50", "All": "AP50"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="the base model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(TABLE_5))
    parser.add_argument("--shots", nargs="+", type=int, default=[10])
    parser.add_argument("--seeds", type=int, default=3)
    sys.exit(console.run(lambda: run(parser.parse_args()), "few_shot"))
