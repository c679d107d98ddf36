"""A model's AP on whole images beside its AP in small tiles, where seams cut many objects."""

import argparse
import sys

from tabulate import tabulate

from fsdet.api.detector import Detector
from fsdet.cli import console
from fsdet.data.loading import load_dataset


def compare(model: str, data: str, size: int, overlap: int) -> None:
    columns = {}
    for title, side in {"Whole": 0, f"{size} px tiles": size}.items():
        options = ["INPUT.TILE.SIZE", str(side), "INPUT.TILE.OVERLAP", str(overlap)]
        detector = Detector.load(model, options)
        aps = detector.evaluate(load_dataset(data, "eval", boxes=detector.boxes))
        columns[title] = aps.classes | {"base": aps.base_ap50, "all": aps.ap50}
    rows = [[name, *(aps[name] for aps in columns.values())] for name in columns["Whole"]]
    print(tabulate(rows, ["AP50", *columns], tablefmt="github", floatfmt=".1f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--size", type=int, default=400)
    parser.add_argument("--overlap", type=int, default=200)
    args = parser.parse_args()
    sys.exit(console.run(lambda: compare(**vars(args)), "tiles"))
