"""FGO²D's Tables 3 and 4 with the small oriented model, and the other readings of its modules.

Every row, the baseline's too, starts from one trained baseline and takes the same extra steps.
"""

import argparse
import sys
from pathlib import Path

from fsdet.api.configuring import training_config
from fsdet.api.training import train
from fsdet.cli import console
from tools.accuracy import long_tail_data
from tools.accuracy.cells import Result, scores_of, table

RGAM, CBC, ECL = (f"MODEL.{module}.ENABLED True" for module in ("RGAM", "CBC", "ECL"))
TABLE_3 = {"baseline": "", "rgam": RGAM, "cbc": CBC, "ecl": ECL, "fgo2d": f"{RGAM} {CBC} {ECL}"}
ROWS = TABLE_3 | {
    "average_pooling": f"{RGAM} MODEL.RGAM.POOLING average",
    "inverse_frequency": "MODEL.INVERSE_FREQUENCY.ENABLED True",
    "plain_contrast": f"{ECL} MODEL.ECL.FORM plain",
    "ecl_pull_head": f"{ECL} MODEL.ECL.PULL head",
    "ecl_push_all": f"{ECL} MODEL.ECL.PUSH all",
    "cbc_shift_only": f"{CBC} MODEL.CBC.WEIGHT 0",
    "cbc_weight_10": f"{CBC} MODEL.CBC.WEIGHT 10",
}


def run(args: argparse.Namespace) -> None:
    if args.chips:
        data = long_tail_data.cut_chips(args.chips)
    else:
        data = long_tail_data.generated(args.out / "scenes")

    first = training_config("small", ["SOLVER.MAX_ITER", str(args.base_steps)], "oriented")
    start = train(first, data["train"], args.out / "start", resume=True)
    results: dict[str, list[Result]] = {"start": [scores_of(start, data[args.subset])]}
    for seed in range(1, args.seeds + 1):
        for row in args.rows:
            options = f"{ROWS[row]} SEED {seed} SOLVER.MAX_ITER {args.steps} SOLVER.BASE_LR 0.0002"
            cfg = training_config(
                "small", [*options.split(), "MODEL.WEIGHTS", start.name], "oriented"
            )
            model = train(cfg, data["train"], args.out / f"{row}_seed{seed}", resume=True)
            results.setdefault(row, []).append(scores_of(model, data[args.subset]))
    print(table(results, {"Head": "headAP50", "Tail": "tailAP50", "All": "AP50"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", type=Path, help="nwpu-chips (default: generated scenes)")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--subset", choices=["val", "test"], default="val")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(TABLE_3))
    parser.add_argument("--base-steps", type=int, default=800)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    sys.exit(console.run(lambda: run(parser.parse_args()), "long_tail"))
