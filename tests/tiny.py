"""A model small enough to train in a test, and made-up inputs for it."""

from dataclasses import replace

import pytest
import torch
from detectron2.structures import Instances

from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.grafting import graft, split_heads
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.checkpoint.pretrained import adopt_pixel_statistics
from fsdet.cli.main import main
from fsdet.config import get_config
from fsdet.config.loading import merge_file, merge_options
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.geometry.oriented import to_polygons
from tools.benchmark.workload import tame

DENSE = """MODEL.DENSE.TRUNKS test_resnet  MODEL.DENSE.WEIGHTS random  RECIPE.VIEWS 8
    MODEL.DENSE.SAM ''  MODEL.DEVICE cpu"""
TINY = f"""{DENSE}
    MODEL.WEIGHTS random  SOLVER.AMP.ENABLED False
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


def untrained(files="small", options=""):
    cfg = tiny_config(files, options)
    return ModelFile(cfg, tiny_model(cfg).state_dict(), default_thresholds(cfg))


def rcnn_head(base, names, seed=1):
    """`base`'s backbone under a head of other classes, as `best` made them until 0.3.0."""
    own = split_heads(base)[0]
    cfg, novel = own.config.clone(), [n for n in names if n not in own.classes or n in own.novel]
    cfg.SEED, cfg.TEST.MIN_SCORE, cfg.MODEL.ADD_HEAD = seed, 0.75, True
    cfg.MODEL.ROI_HEADS.update(PASSES=2, POSITIVE_FRACTION=0.5)
    set_classes(cfg, dict.fromkeys(names, 1), tuple(novel))
    drawn = tiny_model(cfg).state_dict()
    weights = own.weights | {k: v for k, v in drawn.items() if k.startswith("roi_heads.")}
    return replace(own, config=cfg, weights=weights, thresholds=default_thresholds(cfg), zooms={})


def with_rcnn_head(base, names, seed=1):
    return graft([*split_heads(base), head := rcnn_head(base, names, seed)], head)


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
