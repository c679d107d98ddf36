"""The config of each job, from shipped defaults, the user's file and KEY VALUE options."""

import logging
from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode

from fsdet.checkpoint.model_file import ModelFile
from fsdet.config import get_config
from fsdet.config.checks import check_config, lookup
from fsdet.config.extensions import imported_modules
from fsdet.config.loading import merge_file, merge_options
from fsdet.errors import UserError
from fsdet.runtime import choose_device

log = logging.getLogger(__name__)

DEFAULT_METHOD, WITHOUT_MODEL = "best", "best_without_model"
_OF_ONE_RUN = ("SOLVER", "SEED", "CACHE", "SURVEY", "DATASETS", "DATALOADER", "OUTPUT_DIR")
# What `best` sets in a head, and another method that trains that head must not inherit.
_OF_THE_RECIPE = """MODEL.ROI_HEADS.PASSES MODEL.ROI_HEADS.POSITIVE_FRACTION TEST.MIN_SCORE
    MODEL.ROI_BOX_HEAD.DROPOUT MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT"""
PREDICTION_KEYS = """MODEL.DEVICE MODEL.RPN.PRE_NMS_TOPK_TEST MODEL.RPN.POST_NMS_TOPK_TEST
    MODEL.ROI_HEADS.SCORE_THRESH_TEST MODEL.ROI_HEADS.NMS_THRESH_TEST TEST.DETECTIONS_PER_IMAGE
    INPUT.MIN_SIZE_TEST INPUT.MAX_SIZE_TEST INPUT.TILE.SIZE INPUT.TILE.OVERLAP INPUT.TILE.SCALES
    INPUT.BANDS"""


def training_config(
    config_file: str | Path | None, options: Sequence[str] = (), boxes: str | None = None
) -> CfgNode:
    """A whole config. Without a file, the model is one that suits the device."""
    cfg = get_config()
    if config_file is None:
        asked = get_config()
        merge_options(asked, options)
        device = choose_device(asked.MODEL.DEVICE)
        config_file = "medium" if device.type == "cuda" else "small"
        log.info("No config given: taking `%s`, which suits the %s.", config_file, device.type)
    merge_file(cfg, config_file)
    if boxes and boxes != cfg.MODEL.BOXES:
        merge_file(cfg, boxes)
    return _finish(cfg, options)


def fine_tuning_config(
    base: ModelFile | None,
    config_file: str | Path | None,
    options: Sequence[str] = (),
    boxes: str | None = None,
) -> CfgNode:
    """`base`'s architecture, imagery and precision, with a method's settings and schedule.

    Without `base`, the file describes the model too.
    """
    method = config_file or DEFAULT_METHOD
    if base is None:
        return training_config(
            WITHOUT_MODEL if method == DEFAULT_METHOD else method, options, boxes
        )
    base.card().check_boxes(boxes)
    cfg, fresh = base.config.clone(), get_config()
    fresh.SOLVER.AMP, cfg.MODEL.DEVICE = cfg.SOLVER.AMP, "auto"
    cfg.update({key: fresh[key] for key in _OF_ONE_RUN})
    for key in _OF_THE_RECIPE.split() if cfg.MODEL.ADD_HEAD else ():
        merge_options(cfg, [key, str(lookup(fresh, key))])
    merge_file(cfg, "tfa_fc")  # so that a user's file need only say what it changes
    merge_file(cfg, method)
    if method == DEFAULT_METHOD and _began_without_model(base):
        merge_file(cfg, WITHOUT_MODEL, with_bases=False)
    cfg.MODEL.WEIGHTS = base.name
    return _finish(cfg, options)


def prediction_config(model: ModelFile, options: Sequence[str] = ()) -> CfgNode:
    cfg = model.config.clone()
    cfg.MODEL.DEVICE, cfg.MODEL.ROI_HEADS.LOSSES = "auto", []
    _merge_users(cfg, options)
    if fixed := [key for key in options[::2] if key not in PREDICTION_KEYS.split()]:
        allowed = ", ".join(PREDICTION_KEYS.split())
        raise UserError(f"{fixed[0]} cannot be set for a trained model. These can: {allowed}.")
    return cfg


def _began_without_model(model: ModelFile) -> bool:
    """Then `best` made its first head, and it has no base class: its trunk knows only ImageNet."""
    return model.config.MODEL.ADD_HEAD and model.novel == model.classes


def _merge_users(cfg: CfgNode, options: Sequence[str]) -> None:
    merge_options(cfg, options)
    if "INPUT.BANDS" in options[::2]:  # they are then for whatever this command reads
        cfg.INPUT.BANDS_OF = 0


def _finish(cfg: CfgNode, options: Sequence[str]) -> CfgNode:
    from fsdet.checkpoint.pretrained import adopt_pixel_statistics  # prediction may need no timm

    _merge_users(cfg, options)
    check_config(cfg)
    cfg.MODEL.IMPORTS = sorted({*cfg.MODEL.IMPORTS, *(m.name for m in imported_modules())})
    adopt_pixel_statistics(cfg)
    return cfg
