"""torchvision's Faster R-CNN in a plain loop."""

import argparse
import itertools
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.io import decode_image

from tools.benchmark.peers import jobs
from tools.benchmark.peers.torchvision_model import build

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
RATE = 1e-5


def train(
    model: nn.Module, optimizer: torch.optim.Optimizer, labels: Path, args: argparse.Namespace
) -> None:
    from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
    from torchvision.transforms import v2

    transforms = v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(0.5 if args.train else 0)])
    dataset = CocoDetection(args.images, str(labels), transforms=transforms)
    dataset = wrap_dataset_for_transforms_v2(dataset, target_keys=("boxes", "labels"))
    samples = torch.utils.data.RandomSampler(dataset, num_samples=4 * args.steps)
    model.train()
    for batch in DataLoader(dataset, 4, sampler=samples, num_workers=2, collate_fn=list):
        images = [image.to(DEVICE) / 255 for image, _ in batch]
        targets = [{key: value.to(DEVICE) for key, value in own.items()} for _, own in batch]
        optimizer.zero_grad()
        sum(model(images, targets).values()).backward()
        optimizer.step()
    torch.save(model.state_dict(), args.out / f"{labels.stem}.pth")


def adapt(weights: dict[str, torch.Tensor], shots: Path, args: argparse.Namespace) -> nn.Module:
    """Add a class, and fine-tune with a frozen backbone and the box head at a tenth of the rate."""
    weights = dict(weights)
    for layer, kind in itertools.product(("cls_score", "bbox_pred"), ("weight", "bias")):
        rows = weights[name := f"roi_heads.box_predictor.{layer}.{kind}"]
        added = rows[-4:] if layer == "bbox_pred" else torch.zeros_like(rows[:1])
        weights[name] = torch.cat([rows, added])
    model = build(weights).to(DEVICE)
    model.backbone.requires_grad_(False)
    groups = [
        {"params": model.rpn.parameters()},
        {"params": model.roi_heads.box_head.parameters(), "lr": RATE / 10},
        {"params": model.roi_heads.box_predictor.parameters()},
    ]
    train(model, torch.optim.SGD(groups, RATE, 0.9, weight_decay=1e-4, fused=True), shots, args)
    return model


@torch.inference_mode()
def detect(model: nn.Module, path: Path) -> list[dict[str, Any]]:
    (found,) = model([decode_image(str(path)).to(DEVICE) / 255])
    return jobs.results(found["boxes"], found["scores"], found["labels"])


def main(args: argparse.Namespace) -> None:
    weights = torch.load(args.model / "torchvision.pth")
    if args.train:
        model = build(weights).to(DEVICE)
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(parameters, RATE, weight_decay=0.05, fused=True)
        train(model, optimizer, args.train, args)
    elif args.adapt:
        for shots in args.adapt:
            jobs.use(partial(detect, adapt(weights, shots, args).eval()), args)
    else:
        jobs.use(partial(detect, build(weights).to(DEVICE).eval()), args)


if __name__ == "__main__":
    main(jobs.parse_arguments())
