"""An exported graph as a `Network`. It needs neither PyTorch nor Detectron2."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

from fsdet.errors import UserError
from fsdet.inference.network import Found

# They share no base class but `Exception`.
RUNTIME_ERRORS = (
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.InvalidProtobuf,
    state.NotImplemented,
    state.RuntimeException,
)


class OnnxNetwork:
    """`name` is for messages."""

    def __init__(self, graph: bytes, name: str) -> None:
        self._name = name
        with self._explained():
            self._session = open_session(graph)

    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        inputs = {"image": np.ascontiguousarray(pixels), "min_score": np.array(floor, np.float32)}
        with self._explained():
            polygons, scores, classes = self._session.run(list(Found._fields), inputs)
        return Found(polygons.astype(float), scores, classes)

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
