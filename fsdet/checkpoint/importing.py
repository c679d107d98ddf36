"""Other projects' checkpoints as fsdet models."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode

from fsdet.checkpoint.building import build_for
from fsdet.checkpoint.foreign import detectron, mmrotate, oriented_det
from fsdet.checkpoint.foreign.base import Checkpoint, set_image_size
from fsdet.checkpoint.foreign.licences import default_licence, is_dota
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, is_model_file, set_classes
from fsdet.checkpoint.tensor_files import load_weights, read_tensor_file, weights_in
from fsdet.config.loading import merge_options
from fsdet.data.names import class_key, index_by_key
from fsdet.errors import UserError

log = logging.getLogger(__name__)

# Each has a NAME, the name of its CLASSIFIER's weights, by which it is known, and `convert`.
PROJECTS = (detectron, mmrotate, oriented_det)


def import_checkpoint(
    path: Path,
    config_file: Path | None = None,
    classes: Sequence[str] | None = None,
    licence: str | None = None,
    options: Sequence[str] = (),
) -> ModelFile:
    """A base model with the checkpoint's detections.

    The config and `classes`, in training order, are needed only where the checkpoint does not
    tell them. `options` are KEY VALUE pairs that change the converted config.
    """
    content = read_tensor_file(path)
    if is_model_file(content):
        raise UserError(f"{path} is already an fsdet model.")
    weights = weights_in(content)
    project = next((project for project in PROJECTS if project.CLASSIFIER in weights), None)
    if project is None:
        raise UserError(
            f"{path} is not a Detectron2 or FsDet Faster R-CNN, nor MMRotate's or oriented-det's "
            "Oriented R-CNN: it has none of their classifiers."
        )
    converted = project.convert(Checkpoint(path, content, weights, config_file))
    classes = _class_names(classes, converted.classes, len(weights[project.CLASSIFIER]) - 1, path)

    cfg, images = converted.config, converted.config.INPUT
    if is_dota(classes) and images.MIN_SIZE_TEST:  # DOTA's scenes are always cut, never shrunk
        set_image_size(cfg, [images.MIN_SIZE_TEST] * 2, is_tile=True)
    merge_options(cfg, options)
    # Fine-tuning sees images as prediction does, whatever augmentation base training had.
    images.MIN_SIZE_TRAIN, images.MAX_SIZE_TRAIN = (images.MIN_SIZE_TEST,), images.MAX_SIZE_TEST
    set_classes(cfg, dict.fromkeys(classes, 0), ())
    load_weights(build_for(cfg, converted.weights), converted.weights, str(path))

    licence = licence or default_licence(classes, converted.classes)
    log.info("From %s. Classes: %s", project.NAME, ", ".join(classes))
    log.info("Images: %s. Licence: %s.", _describe_images(cfg), licence)
    history = (f"imported from {path.name}, a checkpoint of {project.NAME}",)
    return ModelFile(
        cfg, converted.weights, default_thresholds(cfg), history=history, licence=licence
    )


def _class_names(given: Sequence[str] | None, own: Any, count: int, path: Path) -> list[str]:
    own = [str(name) for name in own] if isinstance(own, list | tuple) else []
    names, source = (list(given), "--classes") if given else (own, "its metadata")
    if len(names) != count:
        told = f"{source} names {len(names)}" if names else "does not name them"
        raise UserError(
            f"{path} has {count} classes, but {told}. Give all as --classes, in training order."
        )
    if len(index_by_key(names)) != count or not all(map(class_key, names)):
        raise UserError(f"{path}: {source} names a class twice, or not at all: {', '.join(names)}.")
    places = index_by_key(own if len(own) == count else ())
    if any(places.get(class_key(name), place) != place for place, name in enumerate(names)):
        raise UserError(f"--classes is out of order. {path} was trained on: {', '.join(own)}.")
    return names


def _describe_images(cfg: CfgNode) -> str:
    images = cfg.INPUT
    tiles = f"in tiles of {images.TILE.SIZE} px" if images.TILE.SIZE else "whole"
    if not images.MIN_SIZE_TEST:
        return f"{tiles}, at their own resolution"
    return f"{tiles}, resized to fit {images.MIN_SIZE_TEST} x {images.MAX_SIZE_TEST} px"
