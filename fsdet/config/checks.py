"""Refuse a config that cannot work, or that asks for something the model would pass over."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from fvcore.common.config import CfgNode

from fsdet.config.defaults import has_rcnn
from fsdet.config.loading import stated_keys
from fsdet.config.recipe import RECIPE_CHOICES, RECIPE_RANGES
from fsdet.errors import UserError

# Stock Detectron2's and FsDet's names for the parts that ours replace, weight for weight.
_STOCK_PARTS = {
    "MODEL.META_ARCHITECTURE": ("GeneralizedRCNN", "FewShotRCNN"),
    "MODEL.PROPOSAL_GENERATOR.NAME": ("RPN", "SparseRPN"),
    "MODEL.ROI_HEADS.NAME": ("StandardROIHeads", "FewShotROIHeads"),
}

_CHOICES: dict[str, tuple[Any, ...]] = {
    **RECIPE_CHOICES,
    "MODEL.BOXES": ("upright", "oriented"),
    "MODEL.MASK_ON": (False,),
    "MODEL.KEYPOINT_ON": (False,),
    "MODEL.LOAD_PROPOSALS": (False,),
    "MODEL.ANCHOR_GENERATOR.NAME": ("DefaultAnchorGenerator",),
    "MODEL.RPN.HEAD_NAME": ("StandardRPNHead",),
    "MODEL.RPN.CONV_DIMS": ([-1],),
    "MODEL.RPN.IOU_LABELS": ([0, -1, 1],),
    "MODEL.RPN.BOUNDARY_THRESH": (-1,),
    "MODEL.RPN.BBOX_REG_LOSS_TYPE": ("smooth_l1",),
    "MODEL.ROI_HEADS.PASSES": (1, 2),
    "MODEL.ROI_HEADS.IOU_LABELS": ([0, 1],),
    "MODEL.ROI_HEADS.PROPOSAL_APPEND_GT": (True,),
    "MODEL.ROI_BOX_HEAD.NAME": ("FastRCNNConvFCHead",),
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": ("ROIAlignV2", "EdgeToEdge"),
    "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE": ("smooth_l1",),
    "MODEL.RGAM.POOLING": ("relevance", "average"),
    "MODEL.ECL.FORM": ("enhanced", "plain"),
    "MODEL.ECL.PULL": ("head", "tail"),
    "MODEL.ECL.PUSH": ("other_classes", "all"),
    "INPUT.FORMAT": ("RGB", "BGR"),
    "INPUT.RANDOM_FLIP": ("none", "horizontal", "vertical", "any"),
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": ("choice",),
    "INPUT.CROP.ENABLED": (False,),
    "DATALOADER.SAMPLER_TRAIN": ("TrainingSampler",),
    "SOLVER.OPTIMIZER": ("SGD", "Adam", "AdamW"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR"),
    "SOLVER.WARMUP_METHOD": ("linear",),
    "SOLVER.BIAS_LR_FACTOR": (1.0,),
    "SOLVER.WEIGHT_DECAY_BIAS": (None,),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("full_model",),
    "TEST.METRIC": ("voc07", "voc12", "coco"),
    "TEST.EVAL_PERIOD": (0,),
    "TEST.AUG.ENABLED": (False,),
    "TEST.PRECISE_BN.ENABLED": (False,),
}

_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "above 0": (
        lambda value: 0 < value < math.inf,
        """SOLVER.BASE_LR SOLVER.MAX_ITER SOLVER.IMS_PER_BATCH SOLVER.CHECKPOINT_PERIOD
        SOLVER.SCALE.MIN_ITER SOLVER.SCALE.MAX_LR SOLVER.CLIP_GRADIENTS.CLIP_VALUE
        INPUT.ROTATIONS INPUT.TILE.SCALES INPUT.MAX_SIZE_TRAIN INPUT.MAX_SIZE_TEST MODEL.PIXEL_STD
        MODEL.FPN.OUT_CHANNELS MODEL.RPN.BATCH_SIZE_PER_IMAGE MODEL.RPN.PRE_NMS_TOPK_TRAIN
        MODEL.RPN.PRE_NMS_TOPK_TEST MODEL.RPN.POST_NMS_TOPK_TRAIN MODEL.RPN.POST_NMS_TOPK_TEST
        MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE MODEL.ROI_HEADS.COSINE_SCALE MODEL.ROI_BOX_HEAD.NUM_FC
        MODEL.ROI_BOX_HEAD.FC_DIM MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION MODEL.ECL.TEMPERATURE
        SOLVER.MULTIPLIER.TRUNK
        MODEL.RGAM.GRID MODEL.RGAM.KERNEL TEST.DETECTIONS_PER_IMAGE""",
    ),
    "0 or more": (
        lambda value: 0 <= value < math.inf,
        """SOLVER.MULTIPLIER.BACKBONE SOLVER.MULTIPLIER.RPN SOLVER.MULTIPLIER.BOX_HEAD
        SOLVER.MULTIPLIER.PREDICTOR SOLVER.WEIGHT_DECAY SOLVER.WARMUP_ITERS SOLVER.STEPS
        SOLVER.EPOCHS SOLVER.IMS_PER_FORWARD SOLVER.SCALE.PASSES INPUT.MIN_SIZE_TRAIN
        INPUT.MIN_SIZE_TEST INPUT.TILE.SIZE INPUT.TILE.OVERLAP CACHE.MEMORY_GB CACHE.DISK_GB
        MODEL.CBC.RHO MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO""",
    ),
    "from 0 to 1": (
        lambda value: 0 <= value <= 1,
        """CACHE.GPU_SHARE MODEL.LADCW.MOMENTUM MODEL.CBC.MOMENTUM MODEL.AMECC.MARGIN
        MODEL.RGAM.ENERGY MODEL.RPN.POSITIVE_FRACTION MODEL.ROI_HEADS.POSITIVE_FRACTION
        MODEL.ROI_HEADS.SCORE_THRESH_TEST MODEL.ROI_HEADS.NMS_THRESH_TEST TEST.MIN_SCORE""",
    ),
    "from 0 to under 1": (lambda value: 0 <= value < 1, "SOLVER.MOMENTUM"),
    "from 0 to under 2 ** 63": (lambda value: 0 <= value < 2**63, "SEED"),
    "1 or more": (lambda value: value >= 1, "MODEL.LADCW.MAX_WEIGHT"),
}


def lookup(cfg: CfgNode, key: str) -> Any:
    return reduce(CfgNode.__getitem__, key.split("."), cfg)


def check_config(cfg: CfgNode) -> None:
    """Swap an R-CNN's stock part names for ours, and stop at a value that cannot be honoured."""
    if not has_rcnn(cfg):
        raise UserError(
            "The config describes no model with an FPN. Start it from one, as with "
            "`_BASE_: small`. A method such as `hald` is for `fsdet adapt --model`."
        )
    for key, (stock, ours) in _STOCK_PARTS.items():
        node, _, leaf = key.rpartition(".")
        if lookup(cfg, key) == stock:
            lookup(cfg, node)[leaf] = ours
    check_values(cfg)
    _check_agreement(cfg)


def check_values(cfg: CfgNode) -> None:
    """For any model: each key that `cfg` has must be within its range."""
    present, tile = set(stated_keys(cfg)), cfg.INPUT.TILE
    for key in filter(present.__contains__, _CHOICES):
        value = lookup(cfg, key)
        _require(value in _CHOICES[key], key, value, " or ".join(map(repr, _CHOICES[key])))
    for wanted, (holds, keys) in _RANGES.items():
        for key in filter(present.__contains__, f"{keys} {RECIPE_RANGES.get(wanted, '')}".split()):
            value = lookup(cfg, key)
            values = value if isinstance(value, list | tuple) else [value]
            _require(all(map(holds, values)), key, value, wanted)
    fits = tile.SIZE == 0 or tile.OVERLAP <= 0.75 * tile.SIZE
    _require(fits, "INPUT.TILE.OVERLAP", tile.OVERLAP, "at most three quarters of INPUT.TILE.SIZE")
    for key in filter(present.__contains__, ("INPUT.TILE.SCALES", "INPUT.MIN_SIZE_TRAIN")):
        _require(len(lookup(cfg, key)) > 0, key, lookup(cfg, key), "one number or more")


def _check_agreement(cfg: CfgNode) -> None:
    model = cfg.MODEL
    layer, levels = model.ROI_HEADS.OUTPUT_LAYER, list(model.ROI_HEADS.IN_FEATURES)
    if model.AMECC.ENABLED and layer == "FastRCNNOutputLayers":
        _require(False, "MODEL.ROI_HEADS.OUTPUT_LAYER", layer, "CosineSimOutputLayers for AMECC")
    nested = levels == list(model.RPN.IN_FEATURES[: len(levels)])
    _require(nested, "MODEL.ROI_HEADS.IN_FEATURES", levels, "the first of MODEL.RPN.IN_FEATURES")
    for key in ("MODEL.ANCHOR_GENERATOR.SIZES", "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS"):
        lengths = {
            len(level) if isinstance(level, list | tuple) else 1 for level in lookup(cfg, key)
        }
        _require(len(lengths) == 1, key, lookup(cfg, key), "lists with as many on every level")
    thresholds, solver = model.RPN.IOU_THRESHOLDS, cfg.SOLVER
    _require(len(thresholds) == 2, "MODEL.RPN.IOU_THRESHOLDS", thresholds, "two numbers")
    _require(
        solver.MOMENTUM or not solver.NESTEROV, "SOLVER.NESTEROV", True, "False without momentum"
    )
    for part, count in zip(
        ("RPN", "ROI_BOX_HEAD"), (6, 5) if model.BOXES == "oriented" else (4, 4), strict=True
    ):
        weights = model[part].BBOX_REG_WEIGHTS
        wanted = f"{count} numbers for {model.BOXES} boxes (`--boxes` sets them with the kind)"
        _require(len(weights) == count, f"MODEL.{part}.BBOX_REG_WEIGHTS", weights, wanted)


def _require(holds: bool, key: str, value: Any, wanted: str) -> None:
    if not holds:
        raise UserError(f"{key} is {value!r}, but must be {wanted}.")
