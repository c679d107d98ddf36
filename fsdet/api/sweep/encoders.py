"""The encoder of a sweep's dense heads: loaded once by each worker, and stored once for all."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.api.sweep.folder import locked
from fsdet.checkpoint.model_file import ENCODER, ModelFile
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.config.heads import is_encoder_rounded
from fsdet.engine.run_folder import fingerprint
from fsdet.files import atomic_write

if TYPE_CHECKING:
    from fsdet.checkpoint.dense_weights import LoadedEncoder


class SharedEncoders:
    def __init__(self, sweep: Path) -> None:
        self._folder = sweep / "encoders"
        self._loaded: dict[str, LoadedEncoder] = {}

    def load(self, cfg: CfgNode, base: ModelFile | None) -> "LoadedEncoder":
        from fsdet.checkpoint.dense_weights import load_encoder

        dense = cfg.MODEL.DENSE
        source = base.name if base and dense.HEADS else dense.WEIGHTS == "random" and cfg.SEED
        if (
            key := fingerprint([dense, source, cfg.MODEL.DEVICE, cfg.SOLVER.AMP])
        ) not in self._loaded:
            self._loaded[key] = load_encoder(cfg, base)
        return self._loaded[key]

    def store(self, weights: dict[str, Tensor]) -> Path:
        """The file that holds `weights`, which is named for them."""
        path = self._folder / f"{fingerprint(weights)}.pth"
        with locked(self._folder):
            if not path.is_file():
                with atomic_write(path) as stream:
                    torch.save(weights, stream)
        return path


def stored_encoder(path: Path) -> dict[str, Tensor]:
    return _read(path.resolve())


def encoder_key(file: ModelFile) -> str:
    """The same for two models only if their dense heads can share an encoder."""
    dense = {k: v for k, v in file.config.MODEL.DENSE.items() if k not in ("HEADS", "WEIGHTS")}
    weights = {name: value for name, value in file.weights.items() if name.startswith(ENCODER)}
    return fingerprint([dense, weights, is_encoder_rounded(file.config)]) if weights else ""


@lru_cache(maxsize=1)
def _read(path: Path) -> dict[str, Tensor]:
    return read_tensor_file(path)
