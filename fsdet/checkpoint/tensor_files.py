"""Read weight files without running anything in them, and load their tensors into a module."""

import pickle
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fsdet.errors import UserError

# What a pickle of NumPy arrays in plain containers refers to, under NumPy 1 and 2.
_ARRAY_PARTS = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    *(
        (f"numpy.{core}.multiarray", name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
}
# Detectron2's scheduler leaves NumPy scalars in checkpoints.
_scalar = np.float64().__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
    *((_scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
]


class _PassedOver:
    """Takes the place of an object in a checkpoint's metadata, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


# MMEngine saves its log's history, and MMRotate's classes may sit in its kind of dict.
_STAND_INS: list[Any] = [
    (_PassedOver, "mmengine.logging.history_buffer.HistoryBuffer"),
    *((_PassedOver, name) for name in ("builtins.getattr", "builtins.bytes", "numpy.ndarray")),
    *((_PassedOver, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    (OrderedDict, "mmengine.config.config.ConfigDict"),
    (OrderedDict, "mmcv.utils.config.ConfigDict"),
]


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return super().find_class(
            module.replace("numpy.core", _scalar.__module__.rpartition(".")[0]), name
        )


def read_tensor_file(path: Path) -> dict[str, Any]:
    """A .pth, .pkl or .safetensors file's arrays and plain containers."""
    if not path.is_file():
        raise UserError(f"The checkpoint {path} does not exist.")
    try:
        if path.suffix.lower() == ".safetensors":
            content: Any = load_file(path)
        elif path.suffix.lower() == ".pkl":
            with path.open("rb") as stream:
                content = _ArrayUnpickler(stream, encoding="latin1").load()
        else:
            with torch.serialization.safe_globals(_NUMPY_SCALARS + _STAND_INS):
                content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(
            f"{path} is damaged, is not a checkpoint, or holds code besides weights "
            f"({type(error).__name__}). Nothing in it was run."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a checkpoint: it holds no named weights.")
    return content


def weights_in(content: dict[str, Any]) -> dict[str, Tensor]:
    """The named tensors of a checkpoint, under whichever key its project keeps them."""
    for key in ("model", "blobs", "state_dict", "model_state_dict"):
        if isinstance(content.get(key), dict):
            content = content[key]
    return {
        str(name).removeprefix("module."): torch.tensor(value)
        if isinstance(value, np.ndarray)
        else value
        for name, value in content.items()
        if isinstance(value, Tensor | np.ndarray)
    }


def load_weights(
    module: nn.Module,
    weights: dict[str, Tensor],
    origin: str,
    may_lack: tuple[str, ...] = (),
    may_have: tuple[str, ...] = (),
) -> None:
    """Load every tensor. Only names that start as `may_lack` and `may_have` say can differ."""
    own = module.state_dict()
    misfits = {
        "lacks": [name for name in own if name not in weights and not name.startswith(may_lack)],
        "also has": [name for name in weights if name not in own and not name.startswith(may_have)],
        "has other shapes for": [
            f"{name} ({list(weights[name].shape)}, not {list(tensor.shape)})"
            for name, tensor in own.items()
            if name in weights and weights[name].shape != tensor.shape
        ],
    }
    if faults := [f"{how} {_first_few(names)}" for how, names in misfits.items() if names]:
        raise UserError(f"{origin} does not fit the config's model: it {'; it '.join(faults)}.")
    module.load_state_dict(own | {name: weights[name] for name in own if name in weights})


def _first_few(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
