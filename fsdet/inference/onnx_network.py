"""An exported graph as a `LoadedModel`. It needs neither PyTorch nor Detectron2."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

from fsdet.checkpoint.card import ModelCard
from fsdet.errors import UserError
from fsdet.inference.network import Found, LoadedModel

# They share no base class but `Exception`.
RUNTIME_ERRORS = (
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.InvalidProtobuf,
    state.NotImplemented,
    state.RuntimeException,
)


def onnx_model(graph: bytes, card: ModelCard) -> LoadedModel:
    network = OnnxNetwork(graph, card.name)
    if not card.dense:
        return LoadedModel(card, network)
    others = [place for place, name in enumerate(card.classes) if name not in card.dense]
    return LoadedModel(card, partial(network, classes=others) if others else None, network)


class OnnxNetwork:
    """Both a `Network` and a `DenseNetwork`. `name` is for messages."""

    def __init__(self, graph: bytes, name: str) -> None:
        self._name = name
        with self._explained():
            self._session = open_session(graph)

    def __call__(
        self, pixels: np.ndarray, floor: float, classes: Sequence[int] | None = None
    ) -> Found:
        inputs = {"image": np.ascontiguousarray(pixels), "min_score": np.array(floor, np.float32)}
        if classes is not None:
            inputs["wanted_classes"] = np.array(classes, np.int64)
        with self._explained():
            polygons, scores, places = self._session.run(list(Found._fields), inputs)
        return Found(polygons.astype(float), scores, places)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RUNTIME_ERRORS as error:
            raise UserError(
                f"ONNX Runtime {onnxruntime.__version__} cannot run {self._name}: "
                f"{str(error).strip().rstrip('.')}. Upgrade it, or export the model again."
            ) from error


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """On the CPU, and with no setting taken from the file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, so need no logging
    options.intra_op_num_threads = _threads()
    options.add_session_config_entry("session.load_model_format", "ONNX")
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(graph, options, providers, read_config_from_model=0)


def _threads() -> int:
    """Within the limits that PyTorch keeps to. By itself, ONNX Runtime takes every core: 0."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(asked)
    if hasattr(os, "sched_getaffinity") and len(cores := os.sched_getaffinity(0)) != os.cpu_count():
        return len(cores)
    return 0
