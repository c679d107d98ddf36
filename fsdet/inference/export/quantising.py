"""Static quantisation to 8 bits, as ONNX's standard quantise and dequantise nodes."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

# Nodes are named after the modules that they were traced in, and the first match counts.
# What gives scores and coordinates is in none of these: at 8 bits, they would tie.
PARTS = {
    "trunk": "/backbone/bottom_up/",
    "pyramid": "/backbone/",
    "RPN": "/function/conv",
    "box head": "/box_head",
}
_OPERATORS = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool", "Resize"]


def quantise(
    proto: onnx.ModelProto, tiles: Iterable[np.ndarray], parts: Collection[str]
) -> onnx.ModelProto:
    """A copy whose `parts` compute in int8, over the range of values that they see on `tiles`."""
    source = onnx.ModelProto()
    source.CopyFrom(proto)
    add_pre_process_metadata(source)  # norms and constants are folded already
    nodes = [n.name for n in proto.graph.node if n.op_type in _OPERATORS and _part(n) in parts]
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            source,
            path := Path(folder, "int8.onnx"),
            _Tiles(tiles),
            op_types_to_quantize=_OPERATORS,
            nodes_to_quantize=nodes,
            activation_type=QuantType.QUInt8,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
            reduce_range=True,
        )
        quantised = onnx.load(path)
    del quantised.graph.value_info[:]  # inferred shapes, which only the quantiser needed
    return quantised


def _part(node: onnx.NodeProto) -> str | None:
    return next((part for part, scope in PARTS.items() if scope in node.name), None)


class _Tiles(CalibrationDataReader):
    def __init__(self, tiles: Iterable[np.ndarray]) -> None:
        self._tiles = iter(tiles)

    def get_next(self) -> dict[str, np.ndarray] | None:
        tile = next(self._tiles, None)
        return None if tile is None else {"image": np.ascontiguousarray(tile)}
