"""The config of each job, from shipped defaults, the user's file and KEY VALUE options."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fvcore.common.config import CfgNode

from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.checks import check_config, check_values, lookup
from fsdet.config.defaults import get_config, has_rcnn, plain_config
from fsdet.config.detectron import require_detectron2
from fsdet.config.extensions import imported_modules
from fsdet.config.heads import DENSE_TILE, is_encoder_rounded
from fsdet.config.loading import (
    SHIPPED,
    UnknownKeyError,
    find_config,
    merge,
    merge_file,
    merge_layers,
    merge_options,
    read_layers,
    stated_keys,
    stated_value,
)
from fsdet.data.records import Dataset
from fsdet.errors import UserError
from fsdet.runtime import choose_device

log = logging.getLogger(__name__)

DEFAULT_METHOD = "best"
_OF_ONE_RUN = ("SOLVER", "SEED", "CACHE", "RECIPE", "DATASETS", "DATALOADER", "OUTPUT_DIR")
# What an earlier `best` set in an R-CNN head, and a method that trains that head must not inherit.
_OF_AN_ADDED_HEAD = """MODEL.ROI_HEADS.PASSES MODEL.ROI_HEADS.POSITIVE_FRACTION TEST.MIN_SCORE
    MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT"""
PREDICTION_KEYS = """MODEL.DEVICE MODEL.RPN.PRE_NMS_TOPK_TEST MODEL.RPN.POST_NMS_TOPK_TEST
    MODEL.ROI_HEADS.SCORE_THRESH_TEST MODEL.ROI_HEADS.NMS_THRESH_TEST TEST.DETECTIONS_PER_IMAGE
    INPUT.MIN_SIZE_TEST INPUT.MAX_SIZE_TEST INPUT.TILE.SIZE INPUT.TILE.OVERLAP INPUT.TILE.SCALES
    INPUT.BANDS"""
# How the keys start that `best` takes. Any other would change the base model, which it never does.
_READ_BY_BEST = (
    *PREDICTION_KEYS.split(),
    *_OF_ONE_RUN,
    *("MODEL.ADD_HEAD", "MODEL.BOXES", "MODEL.DENSE.", "INPUT.STRETCH", "TEST.MIN_SCORE"),
)


def training_config(
    config_file: str | Path | None, options: Sequence[str] = (), boxes: str | None = None
) -> CfgNode:
    """An R-CNN's whole config. Without a file, the model is one that suits the device."""
    require_detectron2()
    cfg = get_config()
    merge_file(cfg, config_file or default_model(options))
    if boxes and boxes != cfg.MODEL.BOXES:
        merge_file(cfg, boxes)
    return _finish(cfg, options)


def default_model(options: Sequence[str]) -> str:
    device = choose_device(stated_value("MODEL.DEVICE", None, options, "auto"))
    name = "medium" if device.type == "cuda" else "small"
    log.info("No config given: taking `%s`, which suits the %s.", name, device.type)
    return name


def asks_for_oriented(
    dataset: Dataset, boxes: str | None, config_file: str | Path | None, options: Sequence[str]
) -> bool:
    """Whether the labels are all turned boxes, and nobody has chosen a kind of box."""
    if boxes or not dataset.only_turned or stated_value("MODEL.BOXES", config_file, options, ""):
        return False
    log.info("Every label is a turned box, so the model is oriented. --boxes upright overrules.")
    return True


def fine_tuning_config(
    base: ModelFile | None,
    config_file: str | Path | None,
    options: Sequence[str] = (),
    boxes: str | None = None,
) -> CfgNode:
    """`base`'s architecture, imagery and precision, with a method's settings and schedule.

    Without `base`, the method is `best`, or else its file describes an R-CNN too.
    """
    method = config_file or DEFAULT_METHOD
    if base is not None:
        base.card().check_boxes(boxes)
    if is_best(method, options):
        return _best_config(base, method, options, boxes)
    if base is None:
        return training_config(method, options, boxes)
    if not has_rcnn(base.config):
        raise UserError(
            f"{method} fine-tunes an R-CNN, and {base.name} has none. Use `best`, or a base model "
            "from `fsdet train` or `fsdet import`."
        )
    cfg, fresh = _for_a_new_run(base), get_config()
    cfg.SOLVER.AMP = base.config.SOLVER.AMP.clone()
    for key in _OF_AN_ADDED_HEAD.split() if cfg.MODEL.ADD_HEAD else ():
        merge_options(cfg, [key, str(lookup(fresh, key))])
    merge_file(cfg, "tfa_fc")  # so that a user's file need only say what it changes
    merge_file(cfg, method)
    cfg.MODEL.WEIGHTS = base.name
    return _finish(cfg, options)


def is_best(config_file: str | Path | None, options: Sequence[str]) -> bool:
    return stated_value("MODEL.ADD_HEAD", config_file, options, False)


def prediction_config(model: ModelFile, options: Sequence[str] = ()) -> CfgNode:
    cfg = model.config.clone()
    cfg.MODEL.DEVICE, cfg.MODEL.ROI_HEADS.LOSSES = "auto", []
    _merge_users(cfg, options)
    if fixed := [key for key in options[::2] if key not in PREDICTION_KEYS.split()]:
        allowed = ", ".join(PREDICTION_KEYS.split())
        raise UserError(f"{fixed[0]} cannot be set for a trained model. These can: {allowed}.")
    check_values(cfg)
    return cfg


def _for_a_new_run(base: ModelFile) -> CfgNode:
    cfg, fresh = base.config.clone(), get_config() if has_rcnn(base.config) else plain_config()
    cfg.update({key: fresh[key] for key in _OF_ONE_RUN})
    cfg.MODEL.DEVICE = "auto"
    if not cfg.MODEL.DENSE.HEADS:  # it has no encoder yet, so gets today's
        cfg.MODEL.DENSE = fresh.MODEL.DENSE
    return cfg


def _best_config(
    base: ModelFile | None, method: str | Path, options: Sequence[str], boxes: str | None
) -> CfgNode:
    cfg = _best_defaults(base)
    # Any other shipped file is for an R-CNN, whose schedule would not suit a dense head.
    own = [
        one for one in read_layers(find_config(method)) if SHIPPED not in one[0].resolve().parents
    ]

    def with_users(asked: CfgNode) -> CfgNode:
        merge(asked, cfg.clone(), "The model")
        merge_layers(asked, own)
        kind = stated_value("MODEL.BOXES", method, options, boxes or cfg.MODEL.BOXES)
        if base is None and (boxes or kind) != cfg.MODEL.BOXES and kind in ("upright", "oriented"):
            merge(asked, read_layers(find_config(boxes or kind))[-1][1], kind, skip_unknown=True)
        _merge_users(asked, options)
        return asked

    try:
        asked = with_users(cfg.clone())
    except UnknownKeyError:  # it may be an R-CNN's, in a file or command that serves both
        asked = with_users(get_config())
    stated = {*options[::2], *(key for _, settings in own for key in stated_keys(settings))}
    known, heads = set(stated_keys(cfg)), cfg.MODEL.DENSE.HEADS
    unread = sorted(
        key
        for key in stated & set(stated_keys(asked))
        if key not in known
        or (not key.startswith(_READ_BY_BEST) and lookup(asked, key) != lookup(cfg, key))
    )
    if unread:
        more = f" and {len(unread) - 3} more" if len(unread) > 3 else ""
        log.warning("`best` trains no R-CNN, so passes over %s%s.", ", ".join(unread[:3]), more)
    for key in filter(lambda key: key.startswith(_READ_BY_BEST), known):
        node, _, leaf = key.rpartition(".")
        (lookup(cfg, node) if node else cfg)[leaf] = lookup(asked, key)
    cfg.MODEL.DENSE.HEADS = heads
    check_values(cfg)
    if base is not None:
        base.card().check_boxes(cfg.MODEL.BOXES)
        _check_same_encoder(cfg, base)
        _check_same_colours(cfg, base)
    return cfg


def _best_defaults(base: ModelFile | None) -> CfgNode:
    """The shipped file, less what a base model has already settled."""
    cfg = _for_a_new_run(base) if base else plain_config()
    kept, cfg.INPUT.TILE.SIZE = cfg.clone(), DENSE_TILE
    merge_file(cfg, DEFAULT_METHOD)
    if base:
        dense = (kept if kept.MODEL.DENSE.HEADS else cfg).MODEL.DENSE
        cfg.update(MODEL=kept.MODEL, INPUT=kept.INPUT, TEST=kept.TEST)
        cfg.MODEL.update(DENSE=dense, ADD_HEAD=True)
        cfg.SOLVER.AMP.ENABLED = is_encoder_rounded(cfg)
    cfg.SOLVER.SCALE.KEEP, cfg.TEST.MIN_SCORE = [], 0.0  # `best` chooses what the user does not
    return cfg


def _check_same_encoder(cfg: CfgNode, base: ModelFile) -> None:
    theirs = base.config.MODEL.DENSE
    for key in theirs.keys() - {"WEIGHTS"} if theirs.HEADS else ():
        if cfg.MODEL.DENSE[key] != theirs[key]:
            raise UserError(
                f"{base.name} has dense heads with MODEL.DENSE.{key} {theirs[key]}, and a new one "
                "shares their encoder. Leave that key out, or leave --model out."
            )


def _check_same_colours(cfg: CfgNode, base: ModelFile) -> None:
    """A model has one choice of bands and stretch, and its old classes rely on it."""
    ours, theirs = cfg.INPUT, base.config.INPUT
    if tuple(ours.STRETCH) != tuple(theirs.STRETCH):
        flag = "--stretch"
    elif theirs.BANDS and tuple(ours.BANDS) != tuple(theirs.BANDS):
        flag = "--bands"
    else:
        if ours.BANDS and not theirs.BANDS:
            log.warning("In rasters like these, the old classes will be sought in these bands too.")
        return
    raise UserError(
        f"Another {flag} would change what the classes of {base.name} find. Leave it out, or "
        "leave --model out and keep the new classes in a model of their own."
    )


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
