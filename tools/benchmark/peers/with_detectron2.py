"""Stock Detectron2's `DefaultTrainer` and `DefaultPredictor`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor, DefaultTrainer
from detectron2.modeling import GeneralizedRCNN

from tools.benchmark.peers import jobs


class BaseTrainer(DefaultTrainer):
    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: GeneralizedRCNN) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(parameters, cfg.SOLVER.BASE_LR, weight_decay=0.05, fused=True)


class FineTuner(DefaultTrainer):
    """HALF: a frozen backbone, and the box head at a tenth of the rate."""

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: GeneralizedRCNN) -> torch.optim.Optimizer:
        model.backbone.requires_grad_(False)
        rate, heads = cfg.SOLVER.BASE_LR, model.roi_heads
        groups = [
            {"params": model.proposal_generator.parameters()},
            {"params": heads.box_head.parameters(), "lr": rate / 10},
            {"params": heads.box_predictor.parameters()},
        ]
        return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=1e-4, fused=True)


def set_up_training(cfg: CfgNode, labels: Path, args: argparse.Namespace) -> CfgNode:
    register_coco_instances(labels.stem, {}, str(labels), str(args.images))
    cfg = cfg.clone()
    cfg.DATASETS.TRAIN, cfg.SOLVER.MAX_ITER = (labels.stem,), args.steps
    (args.out / labels.stem).mkdir()
    cfg.OUTPUT_DIR = str(args.out / labels.stem)
    return cfg


def adapt(cfg: CfgNode) -> None:
    """Add a class before the background, and leave `cfg` describing the new model."""
    weights = torch.load(cfg.MODEL.WEIGHTS)["model"]
    for kind in ("weight", "bias"):
        rows = weights[name := f"roi_heads.box_predictor.cls_score.{kind}"]
        weights[name] = torch.cat([rows[:-1], torch.zeros_like(rows[:1]), rows[-1:]])
    cfg.MODEL.ROI_HEADS.NUM_CLASSES += 1
    cfg.INPUT.RANDOM_FLIP = "none"
    trainer = FineTuner(cfg)
    trainer.model.load_state_dict(weights)
    trainer.train()
    cfg.MODEL.WEIGHTS = f"{cfg.OUTPUT_DIR}/model_final.pth"


def detect(predictor: DefaultPredictor, path: Path) -> list[dict[str, Any]]:
    found = predictor(cv2.imread(str(path)))["instances"]
    return jobs.results(found.pred_boxes.tensor, found.scores, found.pred_classes + 1)


def main(args: argparse.Namespace) -> None:
    cfg = get_cfg()
    cfg.merge_from_file(str(args.model / "config.yaml"))
    if args.train:
        trainer = BaseTrainer(set_up_training(cfg, args.train, args))
        trainer.resume_or_load(resume=False)
        trainer.train()
    elif args.adapt:
        for shots in args.adapt:
            adapt(own := set_up_training(cfg, shots, args))
            if args.score:
                jobs.use(partial(detect, DefaultPredictor(own)), args)
    else:
        jobs.use(partial(detect, DefaultPredictor(cfg)), args)


if __name__ == "__main__":
    main(jobs.parse_arguments())
