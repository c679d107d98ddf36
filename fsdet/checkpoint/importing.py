"""Stock Detectron2's and FsDet's Faster R-CNN checkpoints as fsdet models."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode, get_cfg

from fsdet.checkpoint.building import PREDICTOR, build_model, load_weights
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, is_model_file, set_classes
from fsdet.checkpoint.tensor_files import read_tensor_file, weights_in
from fsdet.config import get_config
from fsdet.config.loading import find_config, merge, read_layers
from fsdet.data.names import index_by_key
from fsdet.errors import UserError

# Buffers that some versions of Detectron2 saved, and that the config determines.
_DERIVED = ("pixel_mean", "pixel_std", "proposal_generator.anchor_generator.cell_anchors")


def import_checkpoint(path: Path, config_file: Path, classes: Sequence[str]) -> ModelFile:
    """A base model with the checkpoint's detections. `classes` is in its training order."""
    content = read_tensor_file(path)
    if is_model_file(content):
        raise UserError(f"{path} is already an fsdet model.")
    weights = {k: v for k, v in weights_in(content).items() if not k.startswith(_DERIVED)}
    if (rows := weights.get(f"{PREDICTOR}cls_score.weight")) is None:
        raise UserError(f"{path} is not a Detectron2 or FsDet Faster R-CNN: it has no classifier.")
    if len(rows) - 1 != len(classes):
        raise UserError(f"{path} has {len(rows) - 1} classes, but --classes names {len(classes)}.")
    if len(index_by_key(classes)) != len(classes):
        raise UserError(f"--classes names a class twice: {', '.join(classes)}.")

    cfg = _prediction_config(config_file)
    set_classes(cfg, dict.fromkeys(classes, 0), ())
    load_weights(build_model(cfg), weights, str(path))
    return ModelFile(cfg, weights, default_thresholds(cfg), history=(f"imported from {path.name}",))


def _prediction_config(config_file: Path) -> CfgNode:
    """The settings that decide detections. Forks add keys of their own, which are passed over."""
    cfg = get_config()
    cfg.TEST.DETECTIONS_PER_IMAGE = get_cfg().TEST.DETECTIONS_PER_IMAGE
    for path, settings in read_layers(find_config(config_file)):
        wanted = {key: settings[key] for key in ("MODEL", "INPUT", "TEST") if key in settings}
        merge(cfg, wanted, str(path), skip_unknown=True)
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = "cpu", ""
    # Fine-tuning sees images as prediction does, whatever augmentation base training had.
    images, defaults = cfg.INPUT, get_config()
    images.MIN_SIZE_TRAIN, images.MAX_SIZE_TRAIN = (images.MIN_SIZE_TEST,), images.MAX_SIZE_TEST
    for key in ("CROP", "MIN_SIZE_TRAIN_SAMPLING"):
        images[key] = defaults.INPUT[key]
    for key in ("EVAL_PERIOD", "PRECISE_BN"):
        cfg.TEST[key] = defaults.TEST[key]
    return cfg
