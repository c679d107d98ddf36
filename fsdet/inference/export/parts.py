"""A traced piece of a model, checked against PyTorch, that the whole graph can run or skip."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from fsdet.errors import UserError
from fsdet.inference.export.constants import make_initializers
from fsdet.inference.export.tracing import trace
from fsdet.inference.onnx_network import RUNTIME_ERRORS, open_session

COLUMNS = ("boxes", "polygons", "scores", "classes")
_TOLERANCE = 1e-3  # as a share of the largest feature
_MOST_PARAMETERS = 500_000_000  # an ONNX file holds 2 GB


@dataclass(frozen=True)
class Part:
    proto: onnx.ModelProto
    nothing: Sequence[np.ndarray]  # its outputs where it is skipped


def no_detections(boxes: str) -> list[np.ndarray]:
    """`COLUMNS` without rows, for a kind of box."""
    shapes = (0, 5 if boxes == "oriented" else 4), (0, 4, 2), (0,)
    return [*(np.zeros(shape, np.float32) for shape in shapes), np.zeros(0, np.int64)]


def refusal(name: str, part: str, reason: str) -> UserError:
    return UserError(f"{name} cannot be exported: {part} {reason}. Predict from the .pth instead.")


def check_size(weights: Mapping[str, Tensor], name: str) -> None:
    if sum(tensor.numel() for tensor in weights.values()) > _MOST_PARAMETERS:
        raise refusal(name, "the size of its weights", "is more than an ONNX file's 2 GB")


def noise(size: tuple[int, int]) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))


def checked_trace(
    function: Callable[..., Any],
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    cases: Sequence[tuple[Mapping[str, Tensor], Mapping[str, Tensor]]],
    refuse: Callable[[str], UserError],
) -> onnx.ModelProto:
    """`trace`, for others' code. Each case is inputs of another size, and outputs to expect."""
    try:
        proto = trace(function, example, outputs)
    except RuntimeError as error:
        raise refuse(f"has no ONNX form ({str(error).splitlines()[0].rstrip('. ')})") from error
    make_initializers(proto.graph)
    try:
        session = open_session(proto.SerializeToString())
        for inputs, expected in cases:
            found = session.run(list(expected), {name: x.numpy() for name, x in inputs.items()})
            if not all(map(_is_close, found, expected.values())):
                raise refuse("has code that a trace fixes to one size of tile")
    except RUNTIME_ERRORS as error:
        cause = str(error).partition(" Status Message")[0].strip()
        raise refuse(f"has a trace that fails to run ({cause})") from error
    return proto


def _is_close(found: np.ndarray, wanted: Tensor) -> bool:
    limit = _TOLERANCE * float(wanted.abs().max())
    return found.shape == wanted.shape and np.allclose(found, wanted.numpy(), rtol=0, atol=limit)
