"""What every project's converter gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode, get_cfg
from torch import Tensor

from fsdet.config import get_config
from fsdet.config.loading import find_config, merge, read_layers


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: dict[str, Any]
    weights: dict[str, Tensor]  # under the project's own names
    config_file: Path | None  # if the user gave one


@dataclass(frozen=True)
class Converted:
    config: CfgNode  # as yet without classes
    weights: dict[str, Tensor]  # under fsdet's names
    classes: Any = None  # in training order, if the checkpoint or its config tells


def prediction_settings(config_file: str | Path) -> CfgNode:
    """The settings that decide detections. Forks add keys of their own, which are passed over."""
    cfg = get_config()
    cfg.TEST.DETECTIONS_PER_IMAGE = get_cfg().TEST.DETECTIONS_PER_IMAGE
    for path, settings in read_layers(find_config(config_file)):
        wanted = {key: settings[key] for key in ("MODEL", "INPUT", "TEST") if key in settings}
        merge(cfg, wanted, str(path), skip_unknown=True)
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = "cpu", ""
    defaults = get_config()
    for key in ("CROP", "MIN_SIZE_TRAIN_SAMPLING"):
        cfg.INPUT[key] = defaults.INPUT[key]
    for key in ("EVAL_PERIOD", "PRECISE_BN"):
        cfg.TEST[key] = defaults.TEST[key]
    return cfg


def set_image_size(cfg: CfgNode, size: Sequence[float], is_tile: bool) -> None:
    """A model trained on tiles knows objects at their own resolution, whatever an image's size."""
    short, long = sorted(map(int, size))
    if is_tile:
        cfg.INPUT.TILE.SIZE, cfg.INPUT.TILE.OVERLAP = long, min(200, long // 2)
        cfg.INPUT.MIN_SIZE_TEST = 0
    else:
        cfg.INPUT.TILE.SIZE, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST = 0, short, long
