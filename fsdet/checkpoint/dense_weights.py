"""The dense part of a model, from a model file's weights or from its encoder's first download."""

from typing import NamedTuple

from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.checkpoint.model_file import DENSE, ENCODER, ModelFile
from fsdet.checkpoint.tensor_files import load_weights
from fsdet.config.heads import is_encoder_rounded
from fsdet.dense.detector import DenseDetector
from fsdet.dense.encoder import Encoder
from fsdet.dense.weights import initial_encoder
from fsdet.runtime import choose_device


class LoadedEncoder(NamedTuple):
    module: Encoder
    weights: dict[str, Tensor]  # as a model file holds them
    history: tuple[str, ...] = ()  # empty if the base model's own history tells of it
    licence: str = ""


def load_encoder(cfg: CfgNode, base: ModelFile | None) -> LoadedEncoder:
    """`base`'s encoder if it has one, so that nothing is downloaded; else the one `cfg` names."""
    device = choose_device(cfg.MODEL.DEVICE)
    if base and base.config.MODEL.DENSE.HEADS:
        load_weights(encoder := Encoder(cfg), _under(base, ENCODER), base.name)
        weights = {name: value for name, value in base.weights.items() if name.startswith(ENCODER)}
        return LoadedEncoder(encoder.placed_on(device), weights)
    encoder, history, licence = initial_encoder(cfg)
    weights = {name: value.cpu() for name, value in encoder.state_dict(prefix=ENCODER).items()}
    return LoadedEncoder(encoder.placed_on(device), weights, (history,), licence)


def restore_dense(file: ModelFile, cfg: CfgNode, encoder: Encoder | None = None) -> DenseDetector:
    """`file`'s dense heads, on `encoder` if that already holds `file`'s weights."""
    cfg, device = cfg.clone(), choose_device(cfg.MODEL.DEVICE)
    cfg.SOLVER.AMP.ENABLED = is_encoder_rounded(cfg)
    model = DenseDetector(cfg, encoder)
    if encoder is None:
        load_weights(model.encoder, _under(file, ENCODER), file.name)
    load_weights(model.heads, _under(file, f"{DENSE}heads."), file.name)
    model.encoder.placed_on(device)
    return model.to(device).eval()


def _under(file: ModelFile, prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in file.weights.items() if k.startswith(prefix)}
