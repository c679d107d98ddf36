"""The encoder's first weights: fetched once from the Hugging Face hub, or read from a folder."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import timm
import torch
from fvcore.common.config import CfgNode
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from fsdet.dense.encoder import Encoder
from fsdet.errors import UserError

log = logging.getLogger(__name__)

_FILE = "model.safetensors"
_SAM_LICENCE = "apache-2.0"


def initial_encoder(cfg: CfgNode) -> tuple[Encoder, str, str]:
    """The encoder that `MODEL.DENSE` describes, where its weights are from, and their licences."""
    dense, encoder = cfg.MODEL.DENSE, Encoder(cfg)
    if dense.WEIGHTS == "random":
        _draw(encoder, cfg.SEED)
        return encoder, "a random encoder", ""
    trunks: Any = encoder.trunks
    parts = {
        _repository(name): (trunk.body, timm.get_pretrained_cfg_value(name, "license"))
        for name, trunk in zip(dense.TRUNKS, trunks, strict=True)
    }
    if encoder.sam is not None:
        parts[dense.SAM] = encoder.sam.model, _SAM_LICENCE
    for repository, (module, _) in parts.items():
        _load(module, repository, _file_of(repository, dense.WEIGHTS, list(parts)))
    licences = "; ".join(f"{licence} for {name}" for name, (_, licence) in parts.items() if licence)
    return encoder, f"an encoder of {', '.join(parts)}", licences


def _repository(name: str) -> str:
    if not (repository := timm.get_pretrained_cfg_value(name, "hf_hub_id")):
        raise UserError(f"MODEL.DENSE.TRUNKS: timm has no weights for {name} on the hub.")
    return repository


def _file_of(repository: str, source: str, wanted: list[str]) -> Path:
    """`wanted` are all the repositories, so that one message names every file to get."""
    if source != "pretrained":
        if not (path := Path(source).expanduser() / _saved_name(repository)).is_file():
            raise UserError(f"{path} does not exist. {_how_to_get(wanted)}")
        return path
    with suppress(hub.errors.LocalEntryNotFoundError):
        return Path(hub.hf_hub_download(repository, _FILE, local_files_only=True))
    log.info("Fetching %s. This happens once.", repository)
    try:
        # One question with a time limit first: the download would try again for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _FILE), timeout=10)
        return Path(hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # which kinds depends on the client's version
        raise UserError(
            f"Cannot fetch {repository} ({type(error).__name__}). Check the network and the free "
            f"disk space, and try again. To work offline: {_how_to_get(wanted)}"
        ) from error


def _saved_name(repository: str) -> str:
    return f"{repository.rpartition('/')[2]}.safetensors"


def _how_to_get(repositories: list[str]) -> str:
    files = (
        f"\n  https://huggingface.co/{name}/resolve/main/{_FILE} as {_saved_name(name)}"
        for name in repositories
    )
    return f"Save these in a folder, and pass MODEL.DENSE.WEIGHTS FOLDER:{''.join(files)}"


def _load(module: nn.Module, repository: str, path: Path) -> None:
    try:
        weights = load_file(path)
        # Rounded now, so that a head is taught on the very encoder that is saved with it.
        module.load_state_dict({name: weights[name].bfloat16() for name in module.state_dict()})
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise UserError(
            f"{path} is damaged, or is not the weights of {repository}. Delete it, and try again."
        ) from error


def _draw(encoder: Encoder, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    weights = encoder.state_dict()
    for name, tensor in weights.items():
        if tensor.dim() > 1:
            drawn = torch.randn(tensor.shape, generator=generator) / tensor[0].numel() ** 0.5
            weights[name] = drawn.bfloat16()
        else:
            weights[name] = torch.full_like(tensor, name.endswith(("weight", "running_var")))
    encoder.load_state_dict(weights)
