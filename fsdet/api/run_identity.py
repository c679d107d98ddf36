"""Digests of all that decides a training run's result, which a resume must repeat."""

from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode

from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.defaults import get_config, has_rcnn, plain_config
from fsdet.config.loading import merge, read_layers
from fsdet.data.records import Dataset
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.run_folder import fingerprint


def run_identity(cfg: CfgNode, weights: Any, data: str, resumed: Path | None) -> dict[str, str]:
    """`weights` are all that the run starts from, and `data` is a `data_fingerprint`."""
    return {
        "model": fingerprint(weights),
        "data": data,
        "options": _options_fingerprint(cfg, resumed),
    }


def history_step(steps: int, objects: int, identity: dict[str, str]) -> str:
    return f"{steps} steps on {objects} objects (run {fingerprint(identity)})"


def is_made_by(model: ModelFile, identity: dict[str, str]) -> bool:
    return any(fingerprint(identity) in step for step in model.history[-1:])


def data_fingerprint(dataset: Dataset, digests: list[str], zoom: Zoom, *more: Any) -> str:
    """`digests` are the images', and `more` is whatever else decides how the labels are used.

    Parts that make no difference are left out, as they are in the runs of earlier versions.
    """
    parts: list[Any] = [digests, [record["annotations"] for record in dataset.records]]
    if any(marked := [record.get("background") for record in dataset.records]):
        parts.append(marked)
    return fingerprint([*parts, *more] if zoom == Zoom() else [*parts, zoom, *more])


def _options_fingerprint(cfg: CfgNode, resumed: Path | None) -> str:
    """That of the `resumed` run, if it differs only by lacking keys that are at their defaults."""
    digest = fingerprint(deciding_options(cfg))
    if resumed is None or not (path := resumed / run_folder.CONFIG).is_file():
        return digest
    saved = get_config() if has_rcnn(cfg) else plain_config()
    merge(saved, read_layers(path)[-1][1], str(path), skip_unknown=True)
    is_same = fingerprint(deciding_options(saved)) == digest
    return run_folder.saved_identity(resumed).get("options", digest) if is_same else digest


def deciding_options(cfg: CfgNode) -> CfgNode:
    """`cfg` without what only says where and how fast the same run goes."""
    cfg = cfg.clone()
    del cfg["OUTPUT_DIR"], cfg["CACHE"], cfg["DATASETS"], cfg.DATALOADER["NUM_WORKERS"]
    del cfg.MODEL["WEIGHTS"], cfg.MODEL["DEVICE"]
    del cfg.SOLVER["CHECKPOINT_PERIOD"], cfg.SOLVER["CHECKPOINT_SECONDS"]
    if not cfg.MODEL.ADD_HEAD:
        del cfg["RECIPE"], cfg.MODEL["DENSE"]
    return cfg
