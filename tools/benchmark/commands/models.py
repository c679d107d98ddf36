"""Seeded models that find about as much as trained ones, so that NMS and output cost as much."""

from dataclasses import replace
from pathlib import Path

import cv2
import torch
from detectron2.engine import DefaultPredictor

from fsdet.checkpoint.building import PREDICTOR, build_model
from fsdet.checkpoint.model_file import ModelFile, set_classes
from fsdet.checkpoint.pretrained import adopt_pixel_statistics
from fsdet.config import get_config
from fsdet.config.loading import merge_file
from fsdet.data.scenes import BASE_CLASSES, NOVEL_CLASSES
from tools.benchmark.twins import save_for_detectron2, save_for_torchvision
from tools.benchmark.workload import tame

RATE = 1e-5  # it only has to keep seeded weights finite
FLOOR = 0.05  # the score from which every program reports a detection
_PASSING = 0.1  # the share of proposals that reach it


def seeded(config_file: str) -> ModelFile:
    merge_file(cfg := get_config(), config_file)
    cfg.MODEL.DEVICE = "cpu"
    adopt_pixel_statistics(cfg)
    set_classes(cfg, dict.fromkeys(BASE_CLASSES, 100), ())
    tame(model := build_model(cfg))
    thresholds = dict.fromkeys(BASE_CLASSES, FLOOR)
    return ModelFile(cfg, model.state_dict(), thresholds, NOVEL_CLASSES, ("seeded weights",))


def save_small(folder: Path, image: Path) -> None:
    """model.pth and its twins, with a classifier that is spread and shifted to suit `image`."""
    cfg = save_for_detectron2(file := seeded("small"), folder)
    cfg.MODEL.DEVICE = "cpu"
    predictor, seen = DefaultPredictor(cfg), []
    layer = predictor.model.roi_heads.box_predictor.cls_score
    layer.register_forward_hook(lambda *call: seen.append(call[-1]))
    predictor(cv2.imread(str(image)))

    spread, mean = torch.std_mean(seen[0], dim=0)
    scale = 1 / spread
    scale[-1] = 0  # the background's logit is a constant
    best = ((seen[0] - mean) * scale)[:, :-1].amax(dim=1)
    bias = -mean * scale
    bias[-1] = best.quantile(1 - _PASSING) - torch.tensor(FLOOR).logit()
    weight = layer.weight.detach() * scale[:, None]
    classifier = {f"{PREDICTOR}cls_score.weight": weight, f"{PREDICTOR}cls_score.bias": bias}
    file = replace(file, weights=file.weights | classifier)
    file.save(folder / "model.pth")
    save_for_detectron2(file, folder, RATE)
    save_for_torchvision(file, folder)
