"""Oriented models and operators against Detectron2's rotated ones and `oriented-det`."""

import importlib.util
import logging
from collections.abc import Callable, Iterator
from typing import Any

import torch
from detectron2.layers import nms_rotated
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import RotatedBoxes, pairwise_iou_rotated
from torch import Tensor

from fsdet.geometry.kinds import BOX_KINDS
from fsdet.geometry.pooling import pool
from fsdet.geometry.pyramid import Pyramid
from fsdet.runtime import choose_device
from tools.benchmark.rows import Row
from tools.benchmark.stock import stock_model
from tools.benchmark.timing import race
from tools.benchmark.upright import predicting, share_weights, stock_step
from tools.benchmark.workload import CLASSES, Workload, workload

ROTATED = "Detectron2, rotated"
KIND = BOX_KINDS["oriented"]
_MODELS = {"oriented_rcnn": "oriented_rcnn", "small": "small oriented"}
_SIZE = 400


def oriented_models() -> Iterator[Row]:
    for name, files in _MODELS.items():
        with (
            workload(files, _SIZE) as work,
            workload(f"{files} upright", _SIZE) as upright,
            workload(f"{files} fgo2d_modules", _SIZE) as fgo2d,
        ):
            work.admit_detections()
            upright.admit_detections()
            title, stock = f"Oriented prediction, `{name}`", stock_model(work.cfg)
            share_weights(work, stock)
            theirs, flat, ours = race(
                predicting(stock, work),
                predicting(upright.model, upright),
                predicting(work.model, work),
            )
            yield Row(title, ROTATED, theirs, ours, 2)
            yield Row(title, "ours, upright", flat, ours, 1 / 1.15)

            title = f"Oriented training step, `{name}`"
            theirs, ours = race(stock_step(work), step := work.stepper(), rounds=2)
            yield Row(title, ROTATED, theirs, ours, 2)
            flat, ours, full = race(upright.stepper(), step, fgo2d.stepper(), rounds=5)
            yield Row(title, "ours, upright", flat, ours, 1 / 1.15)
            yield Row(f"FGO²D training step, `{name}`", "ours, baseline", ours, full, 1 / 1.1)


def oriented_det() -> Iterator[Row]:
    """Its FPN and box head have one width, so only the full-size model has a twin there."""
    if importlib.util.find_spec("oriented_det") is None:
        logging.getLogger("fsdet").warning("oriented-det is not installed, so it is left out.")
        return
    # Random weights leave it fewer than 2,000 proposals, so both sides keep 1,000.
    with workload(
        "oriented_rcnn",
        _SIZE,
        "MODEL.RPN.POST_NMS_TOPK_TRAIN 1000 MODEL.RPN.POST_NMS_TOPK_TEST 1000",
    ) as work:
        train, predict = _oriented_det_jobs(work)
        theirs, ours = race(train, work.stepper(), rounds=2)
        yield Row("Oriented training step, `oriented_rcnn`", "oriented-det", theirs, ours, 2)
        work.admit_detections()
        theirs, ours = race(predict, predicting(work.model, work))
        yield Row("Oriented prediction, `oriented_rcnn`", "oriented-det", theirs, ours, 2)


def _oriented_det_jobs(work: Workload) -> tuple[Callable[[], object], Callable[[], object]]:
    from oriented_det.models.oriented_rcnn import OrientedRCNN

    rpn, device, batches = work.cfg.MODEL.RPN, work.model.device, work.batches()
    model = OrientedRCNN(
        CLASSES,
        backbone_name="resnet50",
        trainable_layers=3,
        rpn_pre_nms_top_n=rpn.PRE_NMS_TOPK_TRAIN,
        rpn_post_nms_top_n=rpn.POST_NMS_TOPK_TRAIN,
        rpn_nms_threshold=rpn.NMS_THRESH,
        final_nms_iou_threshold=work.cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
        inference_pre_nms_score_threshold=0.5,  # with random weights, this spares it the final NMS
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=work.cfg.SOLVER.BASE_LR, momentum=0.9)

    def target(inputs: dict[str, Any]) -> dict[str, Tensor]:
        boxes = inputs["instances"].gt_boxes.tensor.clone()
        boxes[:, 4] = -boxes[:, 4].deg2rad()
        return {"rboxes": boxes.to(device), "labels": inputs["instances"].gt_classes.to(device) + 1}

    def train() -> None:
        batch = next(batches)
        images = [inputs["image"].to(device) / 255 for inputs in batch]
        losses = model.train()(images, list(map(target, batch)))
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()

    @torch.no_grad()
    def predict() -> object:
        return model.eval()([next(batches)[0]["image"].to(device) / 255])

    return train, predict


def operators() -> Iterator[Row]:
    torch.manual_seed(0)
    device, strides = choose_device(), (4, 8, 16, 32)

    def scatter(count: int, scene: int, longest: int) -> Tensor:
        low, high = torch.tensor([[0, 0, 10, 10, -90], [scene, scene, longest, longest, 90]])
        return (low + (high - low) * torch.rand(count, 5)).to(device)

    rois, shapes = scatter(2048, 800, 200), tuple((800 // s, 800 // s) for s in strides)
    maps = [torch.randn(1, 256, *shape, device=device, requires_grad=True) for shape in shapes]
    table = torch.cat([level[0].flatten(1).T for level in maps]).detach().requires_grad_()
    pooler = ROIPooler(7, [1 / stride for stride in strides], 2, "ROIAlignRotated")

    def backward(pooled: Tensor, inputs: list[Tensor]) -> object:
        return torch.autograd.grad(pooled, inputs, pooled.detach())

    theirs, ours = race(
        lambda: backward(pooler(maps, [RotatedBoxes(rois)]), maps),
        lambda: backward(pool(Pyramid(table, shapes, strides), rois, KIND, 4, 7, 2), [table]),
    )
    yield Row("RoI pooling with backward, 2,048 RoIs", ROTATED, theirs, ours, 10)

    boxes, scores = scatter(5000, 1024, 100), torch.rand(5000, device=device)
    groups = torch.zeros(5000, dtype=torch.long, device=device)
    theirs, ours = race(
        lambda: nms_rotated(boxes, scores, 0.1), lambda: KIND.nms(boxes, scores, groups, 0.1)
    )
    yield Row("NMS of 5,000 boxes", ROTATED, theirs, ours, 10)

    many, few = boxes[:2000], boxes[-500:]
    theirs, ours = race(
        lambda: pairwise_iou_rotated(RotatedBoxes(many), RotatedBoxes(few)),
        lambda: KIND.overlap(many, few),
    )
    yield Row("IoU of 2,000 x 500 boxes", ROTATED, theirs, ours, 3)
