"""Digests of all that decides a training run's result, which a resume must repeat."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from torch import Tensor

from fsdet.config import get_config
from fsdet.config.loading import merge, read_layers
from fsdet.data.records import Dataset
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.run_folder import fingerprint


def run_identity(
    cfg: CfgNode,
    weights: Sequence[dict[str, Tensor]],
    dataset: Dataset,
    digests: list[str],
    zoom: Zoom,
    resumed: Path | None,
) -> dict[str, str]:
    """`weights` are the model's as it starts, then each kept head's. `digests` are the images'."""
    own, *kept = weights
    return {
        "model": fingerprint([own, kept] if kept else own),
        "data": _data_fingerprint(cfg, dataset, digests, zoom),
        "options": _options_fingerprint(cfg, resumed),
    }


def _data_fingerprint(cfg: CfgNode, dataset: Dataset, digests: list[str], zoom: Zoom) -> str:
    """Parts that make no difference are left out, as they are in the runs of earlier versions."""
    parts: list[Any] = [digests, [record["annotations"] for record in dataset.records]]
    if any(marked := [record.get("background") for record in dataset.records]):
        parts.append(marked)
    if cfg.SURVEY.SELF_LABEL:
        parts.append(dataset.coverage)
    return fingerprint(parts if zoom == Zoom() else [*parts, zoom])


def _options_fingerprint(cfg: CfgNode, resumed: Path | None) -> str:
    """That of the `resumed` run, if it differs only by lacking keys that are at their defaults."""
    digest = fingerprint(deciding_options(cfg))
    if resumed is None or not (path := resumed / run_folder.CONFIG).is_file():
        return digest
    merge(saved := get_config(), read_layers(path)[-1][1], str(path), skip_unknown=True)
    is_same = fingerprint(deciding_options(saved)) == digest
    return run_folder.saved_identity(resumed).get("options", digest) if is_same else digest


def deciding_options(cfg: CfgNode) -> CfgNode:
    """`cfg` without what only says where and how fast the same run goes."""
    cfg = cfg.clone()
    del cfg["OUTPUT_DIR"], cfg["CACHE"], cfg["DATASETS"], cfg.DATALOADER["NUM_WORKERS"]
    del cfg.MODEL["WEIGHTS"], cfg.MODEL["DEVICE"]
    del cfg.SOLVER["CHECKPOINT_PERIOD"], cfg.SOLVER["CHECKPOINT_SECONDS"]
    return cfg
