"""The peer of `fsdet predict`: SAHI over stock Detectron2, with a model's weights and tiles."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sahi.models.detectron2 import Detectron2DetectionModel
from sahi.predict import get_sliced_prediction

from fsdet.api.configuring import prediction_config
from fsdet.checkpoint.model_file import ModelFile
from tools.benchmark.stock import stock_model


class StockPredictor:
    """What SAHI asks of a `DefaultPredictor`, which could not build a cosine classifier."""

    def __init__(self, file: ModelFile) -> None:
        cfg = prediction_config(file, ["MODEL.DEVICE", "cpu"])
        self.input_format, self._model = cfg.INPUT.FORMAT, stock_model(cfg).eval()
        self._model.load_state_dict({name: file.weights[name] for name in self._model.state_dict()})

    @torch.no_grad()
    def __call__(self, pixels: np.ndarray) -> dict[str, Any]:
        return self._model(
            [{"image": torch.as_tensor(pixels.astype("float32").transpose(2, 0, 1))}]
        )[0]


def predict(model: Path, scene: Path, out: Path) -> None:
    file = ModelFile.load(model)
    card = file.card()
    detector = Detectron2DetectionModel(
        device="cpu",
        confidence_threshold=card.scoring_floor,
        category_mapping={str(place): name for place, name in enumerate(card.classes)},
        load_at_init=False,
    )
    detector.model, side = StockPredictor(file), card.imagery.tile_size
    overlap = (card.imagery.tile_overlap + 0.5) / side  # SAHI rounds its pixels down
    result = get_sliced_prediction(
        str(scene),
        detector,
        slice_height=side,
        slice_width=side,
        overlap_height_ratio=overlap,
        overlap_width_ratio=overlap,
        perform_standard_pred=False,  # a further pass over the whole scene, which fsdet has not
    )
    rows = []
    for found in result.object_prediction_list:
        x1, y1, x2, y2 = map(float, found.bbox.to_xyxy())
        rows.append(
            {
                "image": str(scene),
                "class": found.category.name,
                "score": float(found.score.value),
                "polygon": [[x1, y1], [x2, y1], [x2, y2], [x1, y2]],
            }
        )
    out.write_text(json.dumps(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "scene", "out"):
        parser.add_argument(name, type=Path)
    predict(**vars(parser.parse_args()))
