"""The whole graph: its public inputs and outputs, and which of its parts run on a tile."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor

from fsdet.inference.export.constants import share_repeated
from fsdet.inference.export.dense import DenseParts
from fsdet.inference.export.parts import COLUMNS, Part, no_detections
from fsdet.inference.export.tracing import trace
from fsdet.inference.export.wiring import Wiring


class TracedModel(NamedTuple):
    rcnn: Part | None
    dense: DenseParts | None
    # For the R-CNN and then each dense head: its classes' places, or -1 where another answers.
    places: Sequence[Sequence[int]]


def build_graph(model: TracedModel, boxes: str, floor: float) -> onnx.ModelProto:
    """`boxes` is the kind of box, and `floor` the default of `min_score`."""
    rcnn, dense, places = model
    merging = _trace_merging(places, boxes)
    proto = onnx.ModelProto(ir_version=merging.ir_version, opset_import=merging.opset_import)
    _declare(proto.graph, boxes)
    wiring = Wiring(proto.graph)
    lowest = wiring.optional("min_score", np.array(floor, np.float32))
    every = np.array(sorted(place for own in places for place in own if place >= 0), np.int64)
    wanted = wiring.optional("wanted_classes", every)

    def asks_for(own: Sequence[Sequence[int]]) -> str | None:
        if len(own) == len(places):  # there is nothing else to ask for
            return None
        answered = wiring.constant(np.array([p for one in own for p in one], np.int64)[:, None])
        matches = wiring.node("NonZero", wiring.node("Equal", answered, wanted))
        return wiring.has_rows(matches)

    columns = []
    if rcnn:
        columns += wiring.call_if(asks_for(places[:1]), rcnn, ["image", lowest])
    if dense:
        of_heads = places[-len(dense.heads) :]
        features = wiring.call_if(asks_for(of_heads), dense.trunks, ["image"])
        proposals = [
            wiring.call_if(asks_for([own]), head.proposing, ["image", *features])[0]
            for head, own in zip(dense.heads, of_heads, strict=True)
        ]
        inputs = [lowest, "image", *features]
        if dense.sam:
            inputs += wiring.call_if(wiring.has_rows(*proposals), dense.sam, ["image"])
        for head, own in zip(dense.heads, proposals, strict=True):
            columns += wiring.call_if(wiring.has_rows(own), head.finding, inputs)
    for name, column in zip(COLUMNS, wiring.call(merging, [wanted, *columns]), strict=True):
        proto.graph.node.append(helper.make_node("Identity", [column], [name]))
    share_repeated(proto.graph)
    return proto


def _trace_merging(places: Sequence[Sequence[int]], boxes: str) -> onnx.ModelProto:
    example = {"wanted": torch.tensor([0])}
    for number in range(len(places)):
        for name, column in zip(COLUMNS, map(torch.from_numpy, no_detections(boxes)), strict=True):
            example[f"{name}{number}"] = column.new_zeros(2, *column.shape[1:])
    return trace(partial(_merge, places), example, COLUMNS)


def _merge(places: Sequence[Sequence[int]], wanted: Tensor, *found: Tensor) -> tuple[Tensor, ...]:
    """From each part's `COLUMNS` in turn, the wanted detections by falling score."""
    boxes, polygons, scores, numbers = (found[i :: len(COLUMNS)] for i in range(len(COLUMNS)))
    classes = torch.cat([torch.tensor(own)[n] for own, n in zip(places, numbers, strict=True)])
    rows = ((classes[:, None] == wanted) & (wanted >= 0)).nonzero()[:, 0].unique()
    rows = rows[torch.cat(scores)[rows].argsort(descending=True, stable=True)]
    return *(torch.cat(column)[rows] for column in (boxes, polygons, scores)), classes[rows]


def _declare(graph: onnx.GraphProto, boxes: str) -> None:
    def value(name: str, kind: int, shape: list, about: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, shape, about)

    def optional(name: str, kind: int, shape: list, about: str) -> onnx.ValueInfoProto:
        tensor = helper.make_tensor_type_proto(kind, shape)
        return helper.make_value_info(name, helper.make_optional_type_proto(tensor), about)

    size = no_detections(boxes)[0].shape[1]
    box = "x1, y1, x2, y2" if size == 4 else "x, y, width, height, degrees counter-clockwise"
    graph.name = "fsdet"
    graph.input.extend(
        [
            value("image", TensorProto.UINT8, ["height", "width", 3], "red, green and blue"),
            optional("min_score", TensorProto.FLOAT, [], "keep only higher scores"),
            optional("wanted_classes", TensorProto.INT64, ["wanted"], "look only for these"),
        ]
    )
    graph.output.extend(
        [
            value("boxes", TensorProto.FLOAT, ["N", size], f"{box}, in pixels"),
            value("polygons", TensorProto.FLOAT, ["N", 4, 2], "the corners' x and y"),
            value("scores", TensorProto.FLOAT, ["N"], "falling"),
            value("classes", TensorProto.INT64, ["N"], "places in the metadata's `classes`"),
        ]
    )
