"""SAHI over stock Detectron2. It writes what `fsdet predict` does, so that both can be scored."""

import argparse
import json
from pathlib import Path

import torch
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction


def predict(args: argparse.Namespace) -> None:
    detector = AutoDetectionModel.from_pretrained(
        "detectron2",
        model_path=str(args.model / "detectron2.pth"),
        config_path=str(args.model / "config.yaml"),
        device="cuda" if torch.cuda.is_available() else "cpu",
        confidence_threshold=args.floor,
        category_mapping={str(place): name for place, name in enumerate(args.classes)},
    )
    overlap = (args.overlap + 0.5) / args.tile  # SAHI rounds its pixels down
    result = get_sliced_prediction(
        str(args.scene),
        detector,
        slice_height=args.tile,
        slice_width=args.tile,
        overlap_height_ratio=overlap,
        overlap_width_ratio=overlap,
        perform_standard_pred=False,  # a further pass over the whole scene, which fsdet has not
    )
    rows = []
    for found in result.object_prediction_list:
        x1, y1, x2, y2 = map(float, found.bbox.to_xyxy())
        rows.append(
            {
                "image": str(args.scene),
                "class": found.category.name,
                "score": float(found.score.value),
                "polygon": [[x1, y1], [x2, y1], [x2, y2], [x1, y2]],
            }
        )
    args.out.write_text(json.dumps(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = {"model": Path, "scene": Path, "out": Path, "tile": int, "overlap": int, "floor": float}
    for name, kind in kinds.items():
        parser.add_argument(name, type=kind)
    parser.add_argument("classes", nargs="+")
    predict(parser.parse_args())
