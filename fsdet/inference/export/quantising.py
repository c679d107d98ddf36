"""Quantisation to 8 bits, in ONNX's standard operators."""

import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from fsdet.inference.export.graph import TracedModel
from fsdet.inference.export.parts import Part

# An R-CNN's nodes are named after the modules that they were traced in, and the first match counts.
# What gives scores and coordinates is in none of these: at 8 bits, they would tie.
_SCOPES = {
    "trunk": "/backbone/bottom_up/",
    "pyramid": "/backbone/",
    "RPN": "/function/conv",
    "box head": "/box_head",
}
_CONVOLUTIONS, _LINEAR, _SAM = "encoder's convolutions", "encoder's linear layers", "SAM encoder"
# The layers that stay in float32, from the fastest choice to the most careful.
_SPARED = ((), ("box head", _CONVOLUTIONS), ("box head", "trunk", _CONVOLUTIONS, _SAM))
_OPERATORS = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Clip", "MaxPool", "Resize"]

Tiles = Callable[[], Iterable[np.ndarray]]


def choices(model: TracedModel) -> list[list[str]]:
    """The sets of layers that are worth quantising, fastest first."""
    layers = list(_SCOPES) if model.rcnn else []
    if dense := model.dense:
        graph = dense.trunks.proto.graph
        layers += [_CONVOLUTIONS] * bool(_convolutions(graph))
        layers += [_LINEAR] * bool(_linear_layers(graph))
        layers += [_SAM] * bool(dense.sam)
    sets = dict.fromkeys(tuple(one for one in layers if one not in spared) for spared in _SPARED)
    return [list(one) for one in sets if one]


def quantise(model: TracedModel, tiles: Tiles, layers: Collection[str]) -> TracedModel:
    """A copy whose `layers` compute in int8, over the range of values that they see on `tiles`."""
    rcnn, dense, places = model
    if rcnn:
        nodes = [node for node in rcnn.proto.graph.node if _scope(node) in layers]
        rcnn = _calibrated(rcnn, nodes, tiles, floor=np.array(1, np.float32))
    if dense:
        trunks, sam, _ = dense
        if _LINEAR in layers:  # first, since this quantiser warns of the other's nodes
            trunks = _with_int8_products(trunks)
        if _CONVOLUTIONS in layers:
            trunks = _calibrated(trunks, _convolutions(trunks.proto.graph), tiles)
        if sam and _SAM in layers:
            sam = _with_int8_products(sam)
        dense = dense._replace(trunks=trunks, sam=sam)
    return TracedModel(rcnn, dense, places)


def _scope(node: onnx.NodeProto) -> str | None:
    return next((layer for layer, scope in _SCOPES.items() if scope in node.name), None)


def _convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those that end in a ReLU, with what joins them. Others' outputs span too wide a range."""
    makers = {node.output[0]: node for node in graph.node}
    found: dict[str, onnx.NodeProto] = {}

    def take(node: onnx.NodeProto) -> None:
        if node.name not in found and node.op_type in ("Conv", "Add", "Relu", "MaxPool"):
            found[node.name] = node
            for name in makers.keys() & set(node.input):
                take(makers[name])

    for node in graph.node:
        if node.op_type == "Relu":
            take(node)
    return list(found.values())


def _linear_layers(graph: onnx.GraphProto) -> list[str]:
    """Their nodes' names. Other products are attention's, or resize a position embedding."""
    weights = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 2}
    return [n.name for n in graph.node if n.op_type == "MatMul" and n.input[1] in weights]


def _calibrated(
    part: Part, nodes: list[onnx.NodeProto], tiles: Tiles, **inputs: np.ndarray
) -> Part:
    quantiser = partial(
        quantization.quantize_static,
        calibration_data_reader=_Tiles(tiles(), inputs),
        op_types_to_quantize=_OPERATORS,
        nodes_to_quantize=[node.name for node in nodes if node.op_type in _OPERATORS],
        activation_type=quantization.QuantType.QUInt8,
    )
    return _through(quantiser, part)


def _with_int8_products(part: Part) -> Part:
    """Linear layers, scaled for each tile: a transformer's values have no steady range."""
    chosen = {
        "op_types_to_quantize": ["MatMul"],
        "nodes_to_quantize": _linear_layers(part.proto.graph),
    }
    return _through(partial(quantization.quantize_dynamic, **chosen), part)


def _through(quantiser: Callable[..., None], part: Part) -> Part:
    source = onnx.ModelProto()
    source.CopyFrom(part.proto)
    add_pre_process_metadata(source)  # norms and constants are folded already
    with tempfile.TemporaryDirectory() as folder:
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
        quantiser(source, path := Path(folder, "int8.onnx"), per_channel=True, reduce_range=True)
        quantised = onnx.load(path)
    del quantised.graph.value_info[:]  # inferred shapes, which only the quantiser needed
    return replace(part, proto=quantised)


class _Tiles(quantization.CalibrationDataReader):
    def __init__(self, tiles: Iterable[np.ndarray], others: dict[str, np.ndarray]) -> None:
        self._tiles, self._others = iter(tiles), others

    def get_next(self) -> dict[str, np.ndarray] | None:
        tile = next(self._tiles, None)
        return None if tile is None else {"image": np.ascontiguousarray(tile)} | self._others
