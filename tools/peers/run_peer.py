"""Give a peer's Oriented R-CNN seeded weights, save it as the peer does, and let it predict.

This runs under the peer's own Python, so it imports nothing of fsdet's. Paths are absolute.
"""

import argparse
import math
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image

CLASSES = [f"class{number}" for number in range(15)]
# So that proposals turn every way, boxes move, and a few classes stand out.
_GAINS = {"rpn_cls": 1, "conv_cls": 1, "rpn_reg": 0.15, "conv_bbox": 0.15, "fc_cls": 1.5}
_GAINS |= {"fc_reg": 1, "conv3": 0.25, "lateral_convs": 0.3, "inner_blocks": 0.3}


def seed_weights(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Every tensor differs from its neighbours, and batch norm from the identity."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in sorted(weights.items()):
        noise = torch.randn(tensor.shape, generator=generator)
        gain = next((gain for part, gain in _GAINS.items() if part in name), 1)
        if tensor.ndim > 1:
            tensor.copy_(gain * noise / math.sqrt(tensor[0].numel()))
        elif name.endswith(("weight", "running_var")):
            tensor.copy_((0.1 * noise).exp())
        elif tensor.is_floating_point():
            tensor.copy_(0.05 * noise)
    return weights


def mmrotate_0(config: Path, checkpoint: Path, image: Path) -> list[list[float]]:
    import mmcv
    from mmcv.runner import save_checkpoint
    from mmdet.apis import inference_detector, init_detector
    from mmrotate.models import build_detector

    cfg = mmcv.Config.fromfile(str(config))
    model = build_detector(cfg.model)
    seed_weights(model.state_dict())
    model.CLASSES = tuple(CLASSES)
    save_checkpoint(model, str(checkpoint), meta={"config": cfg.pretty_text})
    cfg.data.test.pipeline[1].img_scale = Image.open(image).size
    by_class = inference_detector(init_detector(cfg, str(checkpoint), "cpu"), str(image))
    return [[*row, label] for label, rows in enumerate(by_class) for row in rows.tolist()]


def mmrotate_1(config: Path, checkpoint: Path, image: Path) -> list[list[float]]:
    from mmdet.apis import inference_detector, init_detector
    from mmengine import Config, MessageHub
    from mmengine.runner import save_checkpoint
    from mmrotate.registry import MODELS
    from mmrotate.utils import register_all_modules

    register_all_modules()
    cfg = Config.fromfile(str(config))
    (history := MessageHub.get_current_instance()).update_scalar("train/loss", 1.0)
    content = {
        "meta": {"cfg": cfg.pretty_text, "dataset_meta": {"classes": tuple(CLASSES)}},
        "state_dict": seed_weights(MODELS.build(cfg.model).state_dict()),
        "message_hub": history.state_dict(),
    }
    save_checkpoint(content, str(checkpoint))
    cfg.test_dataloader.dataset.pipeline = cfg.test_pipeline
    cfg.test_dataloader.dataset.pipeline[1].scale = Image.open(image).size
    model = init_detector(cfg, str(checkpoint), palette="random", device="cpu")
    found = inference_detector(model, str(image)).pred_instances
    return torch.column_stack([found.bboxes, found.scores, found.labels]).tolist()


def oriented_det(config: Path, checkpoint: Path, image: Path) -> list[list[float]]:
    from oriented_det.models.oriented_rcnn import OrientedRCNN
    from oriented_det.runtime.checkpoint import load_model_from_checkpoint
    from oriented_det.runtime.inference import run_inference_auto
    from oriented_det.train.config import TrainingExperimentConfig, get_preprocessing_params
    from oriented_det.train.utils import CheckpointManager

    cfg = TrainingExperimentConfig.load(config)
    cfg.class_names, cfg.num_classes, cfg.model.pretrained_backbone = CLASSES, len(CLASSES), False
    cfg.save(sidecar := checkpoint.with_suffix(".json"))
    model = OrientedRCNN(len(CLASSES), backbone_name=cfg.model.backbone)
    seed_weights(model.state_dict())
    shutil.move(CheckpointManager(checkpoint.parent).save(model, epoch=1), checkpoint)
    model = load_model_from_checkpoint(str(checkpoint), str(sidecar), "cpu")[0]
    model._deterministic_rpn = True  # else it adds noise to the proposals' scores
    preprocessing = get_preprocessing_params(cfg) | {"target_size": Image.open(image).size[::-1]}
    found = run_inference_auto(image, model=model, preprocessing=preprocessing, score_threshold=0)
    return [
        [box.cx, box.cy, box.width, box.height, box.angle, item["score"], item["label"] - 1]
        for item in found
        for box in [item["rbox"]]
    ]


PEERS = {peer.__name__: peer for peer in (mmrotate_0, mmrotate_1, oriented_det)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=list(PEERS))
    for name in ("config", "checkpoint", "image", "detections"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with torch.no_grad():
        rows = PEERS[args.peer](args.config, args.checkpoint, args.image)
    np.savetxt(
        args.detections, rows, "%.6f", header="x y width height clockwise_radians score class"
    )
