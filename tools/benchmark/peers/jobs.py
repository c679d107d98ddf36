"""The command line that the two detectors' scripts share."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.benchmark.peers.coco_score import average_precision

Detect = Callable[[Path], list[dict[str, Any]]]  # an image's detections, as COCO's results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Load a model, then do whatever is asked.")
    parser.add_argument("model", type=Path, help="a folder with its config and weights")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--images", type=Path, help="the folder that labels refer to")
    parser.add_argument("--train", type=Path, help="COCO labels")
    parser.add_argument("--adapt", type=Path, nargs="+", default=[], help="the shots of each run")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--predict", type=Path, help="a folder of images")
    parser.add_argument("--score", type=Path, help="COCO labels")
    return parser.parse_args()


def use(detect: Detect, args: argparse.Namespace) -> None:
    if args.predict:
        paths = sorted(args.predict.iterdir())
        found = [row | {"image_id": path.name} for path in paths for row in detect(path)]
        (args.out / "found.json").write_text(json.dumps(found))
    if args.score:
        found = [
            row | {"image_id": image["id"]}
            for image in json.loads(args.score.read_text())["images"]
            for row in detect(args.images / image["file_name"])
        ]
        print(average_precision("pycocotools", str(args.score), found) if found else 0)


def results(boxes: Any, scores: Any, categories: Any) -> list[dict[str, Any]]:
    """From tensors, with boxes as x1, y1, x2, y2."""
    rows = zip(boxes.tolist(), scores.tolist(), categories.tolist(), strict=True)
    return [
        {"category_id": category, "score": score, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for (x1, y1, x2, y2), score, category in rows
    ]
