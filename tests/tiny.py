"""A model small enough to train in a test, and made-up inputs for it."""

import pytest
import torch
from detectron2.structures import Instances

from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.model_file import set_classes
from fsdet.checkpoint.pretrained import adopt_pixel_statistics
from fsdet.cli.main import main
from fsdet.config import get_config
from fsdet.config.loading import merge_file, merge_options
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.geometry.oriented import to_polygons
from tools.benchmark.workload import tame

TINY = """
    MODEL.WEIGHTS random  MODEL.DEVICE cpu  SOLVER.AMP.ENABLED False
    SOLVER.OPTIMIZER SGD  SOLVER.WEIGHT_DECAY 0.0001  MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG False
    MODEL.TIMM.NAME test_resnet  MODEL.RESNETS.STEM_OUT_CHANNELS 8
    MODEL.RESNETS.RES2_OUT_CHANNELS 16  MODEL.RESNETS.WIDTH_PER_GROUP 4
    MODEL.FPN.OUT_CHANNELS 16  MODEL.ROI_BOX_HEAD.FC_DIM 32  MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 32
    MODEL.RPN.PRE_NMS_TOPK_TRAIN 100  MODEL.RPN.POST_NMS_TOPK_TRAIN 60
    MODEL.RPN.PRE_NMS_TOPK_TEST 100  MODEL.RPN.POST_NMS_TOPK_TEST 40
"""
COUNTS = {"ship": 500, "tank": 300, "court": 40, "airplane": 10}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
needs_cuda = pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")


def tiny_config(files="small", options=""):
    cfg = get_config()
    for name in files.split():
        merge_file(cfg, name)
    merge_options(cfg, f"{TINY} {options}".split())
    adopt_pixel_statistics(cfg)
    set_classes(cfg, COUNTS, ("airplane",))
    return cfg


def tiny_model(cfg):
    """With batch norm far from the identity, so that a wrong fold shows."""
    model = build_model(cfg)
    tame(model)
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.backbone.named_buffers():
        noise = torch.rand(tensor.shape, generator=generator).to(tensor.device)
        tensor.add_(0.2 * noise - 0.1) if name.endswith(("bias", "mean")) else tensor.mul_(
            noise + 0.5
        )
    return model


def made_up_input(seed, size=(96, 128), objects=4, boxes="upright"):
    generator, kind = torch.Generator().manual_seed(seed), BOX_KINDS[boxes]
    least = torch.tensor([20, 20, 12, 12, -90])
    spread = torch.tensor([size[1] - 40, size[0] - 40, 40, 40, 180])
    polygons = to_polygons(least + spread * torch.rand(objects, 5, generator=generator))
    return {
        "image": torch.randint(256, (3, *size), generator=generator, dtype=torch.uint8),
        "instances": Instances(
            size,
            gt_boxes=kind.container(kind.from_polygons(polygons)),
            gt_classes=torch.arange(objects) % len(COUNTS),
        ),
        "seed": 10 * seed,
    }


def fsdet(command):
    """The exit status of a command line without spaces in its words."""
    return main(command.split())


def same_weights(first, second):
    one, other = (torch.load(path, weights_only=True)["model"] for path in (first, second))
    return one.keys() == other.keys() and all(torch.equal(one[k], other[k]) for k in one)
