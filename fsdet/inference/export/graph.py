"""Trace a model, give the graph its public inputs and outputs, and check it against PyTorch."""

import hashlib
from functools import partial

import numpy as np
import onnx
import onnxruntime
import torch
from fvcore.common.config import CfgNode
from onnx import TensorProto, helper

from fsdet.inference.export.stages import TileDetector
from fsdet.inference.export.support import check_exportable, refusal
from fsdet.inference.export.tracing import trace
from fsdet.inference.onnx_network import RUNTIME_ERRORS, open_session
from fsdet.inference.torch_network import TorchNetwork
from fsdet.modeling.meta_arch import FewShotRCNN

_TRACED_SIZE = (128, 192)
_CHECKED_SIZES = ((250, 70), (50, 440))
_TOLERANCE = 1e-3  # as a share of the largest feature


def build_graph(model: FewShotRCNN, cfg: CfgNode, name: str) -> onnx.ModelProto:
    """The float32 graph of `model`, which is of no use afterwards. `name` is for messages."""
    check_exportable(model, name)
    network = TorchNetwork(model, cfg.INPUT.FORMAT)
    tiles = [_noise(size) for size in _CHECKED_SIZES]
    expected = [network.extract(tile).features.table.numpy() for tile in tiles]

    is_timm = cfg.MODEL.BACKBONE.NAME == "build_timm_fpn_backbone"
    backbone = f"the backbone {cfg.MODEL.TIMM.NAME if is_timm else cfg.MODEL.BACKBONE.NAME}"
    floor = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
    example = {"image": torch.from_numpy(_noise(_TRACED_SIZE)), "floor": torch.tensor(0.0)}
    try:
        proto = trace(TileDetector(model, cfg.INPUT.FORMAT), example, TileDetector.outputs)
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rstrip(". ")
        raise refusal(name, backbone, f"has no ONNX form ({cause})") from error
    _share_weights(proto.graph)
    try:
        session = open_session(proto.SerializeToString())
        is_faithful = all(map(partial(_reproduces, session), tiles, expected))
    except RUNTIME_ERRORS as error:
        cause = str(error).partition(" Status Message")[0].strip()
        raise refusal(name, backbone, f"has a trace that fails to run ({cause})") from error
    if not is_faithful:
        raise refusal(name, backbone, "has code that a trace fixes to one size of tile")
    _declare(proto.graph, len(cfg.MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS), floor)
    return proto


def _noise(size: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)


def _share_weights(graph: onnx.GraphProto) -> None:
    """Hold each constant once, as an initializer, which is where quantisers look for weights."""
    names: dict[bytes, str] = {}
    same = {tensor.name: tensor.name for tensor in graph.initializer}
    kept = []
    for node in graph.node:
        name = node.output[0]
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            same[name] = names.setdefault(hashlib.sha256(tensor.SerializeToString()).digest(), name)
            if same[name] == name:
                tensor.name = name
                graph.initializer.append(tensor)
        elif node.op_type == "Identity" and node.input[0] in same:  # as for two equal biases
            same[name] = same[node.input[0]]
        else:
            kept.append(node)
    del graph.node[:]
    graph.node.extend(kept)
    _redirect(graph, same)


def _redirect(graph: onnx.GraphProto, same: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [same.get(name, name) for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _redirect(attribute.g, same)


def _reproduces(session: onnxruntime.InferenceSession, tile: np.ndarray, table: np.ndarray) -> bool:
    """Whether the graph gives PyTorch's features on a tile of another size than the traced."""
    (found,) = session.run(["features"], {"image": tile, "floor": np.array(1, np.float32)})
    wanted = table[: len(found)]  # the graph's table lacks the levels that nothing pools from
    limit = _TOLERANCE * np.abs(wanted).max()
    return found.shape == wanted.shape and np.allclose(found, wanted, rtol=0, atol=limit)


def _declare(graph: onnx.GraphProto, box_size: int, floor: float) -> None:
    def value(name: str, kind: int, shape: list, about: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, shape, about)

    box = "x1, y1, x2, y2" if box_size == 4 else "x, y, width, height, degrees counter-clockwise"
    score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    about = "keep only higher scores"
    del graph.input[:], graph.output[:]
    graph.input.extend(
        [
            value("image", TensorProto.UINT8, ["height", "width", 3], "red, green and blue"),
            helper.make_value_info("min_score", helper.make_optional_type_proto(score), about),
        ]
    )
    _default_floor(graph, floor)
    graph.output.extend(
        [
            value("boxes", TensorProto.FLOAT, ["N", box_size], f"{box}, in pixels"),
            value("polygons", TensorProto.FLOAT, ["N", 4, 2], "the corners' x and y"),
            value("scores", TensorProto.FLOAT, ["N"], "falling"),
            value("classes", TensorProto.INT64, ["N"], "places in the metadata's `classes`"),
        ]
    )


def _default_floor(graph: onnx.GraphProto, floor: float) -> None:
    """Make `floor` the input `min_score`, or the model's own where that is left out."""

    def branch(node: onnx.NodeProto) -> onnx.GraphProto:
        result = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, [])
        return helper.make_graph([node], result.name, [], [result])

    given = branch(helper.make_node("OptionalGetElement", ["min_score"], ["given_floor"]))
    own = branch(helper.make_node("Constant", [], ["own_floor"], value_float=float(floor)))
    choice = helper.make_node("If", ["has_floor"], ["floor"], then_branch=given, else_branch=own)
    graph.node.insert(0, choice)
    graph.node.insert(0, helper.make_node("OptionalHasElement", ["min_score"], ["has_floor"]))
