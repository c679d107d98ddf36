"""What a frozen backbone makes of each image, kept for every run that has that backbone."""

import hashlib
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from fvcore.common.config import CfgNode

from fsdet.config.defaults import added_keys
from fsdet.engine.run_folder import fingerprint
from fsdet.engine.store import TensorStore
from fsdet.geometry.pyramid import Pyramid
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN


class FeatureStore:
    """Pyramids by backbone, precision and pixels, so that none can be stale.

    Each image is computed alone, so what is kept and what is recomputed agree to the last bit.
    """

    def __init__(self, cfg: CfgNode, folder: Path) -> None:
        cache = cfg.CACHE
        self.tensors = TensorStore(
            cache.MEMORY_GB * 1e9, cache.DISK_GB * 1e9, folder, cache.GPU_SHARE
        )
        self._layouts: dict[Hashable, Pyramid] = {}  # each without its table

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tensors.close()

    def start_run(self, cfg: CfgNode, model: FewShotRCNN) -> None:
        self.tensors.start_run()
        self._model = model
        self._backbone = backbone_identity(cfg, model.parts["backbone"].state_dict())

    def extract(self, inputs: dict[str, Any], keep: bool = True) -> tuple[Hashable | None, Example]:
        """An input through the backbone, and the key of its pyramid's table if that is kept."""
        image = inputs["image"]
        pixels = hashlib.sha256(image.permute(1, 2, 0).contiguous().numpy().data).digest()
        key = (
            self._backbone,
            torch.is_autocast_enabled(self._model.device.type),
            image.shape,
            pixels,
        )
        if key in self.tensors:
            pyramid = replace(self._layouts[key], table=self.tensors.get(key))
            return key, replace(self._model.example(inputs), image=None, pyramid=pyramid)
        with torch.no_grad():
            example = self._model.extract(inputs)
        if not (keep and self.tensors.put(key, example.features.table)):
            return None, example
        self._layouts[key] = replace(example.features, table=torch.empty(0))
        return key, example


def backbone_identity(cfg: CfgNode, weights: dict[str, torch.Tensor]) -> str:
    """The same for two models only if the same pixels give them the same pyramid."""
    model = cfg.MODEL
    parts = [model[name] for name in ("TIMM", "RESNETS", "FPN", "RGAM", "PIXEL_MEAN", "PIXEL_STD")]
    names = model.BACKBONE.NAME, model.RPN.IN_FEATURES, model.DEVICE
    return fingerprint([weights, parts, names, added_keys(cfg)])
