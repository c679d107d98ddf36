"""Join graphs into one by the names of their values, with ONNX's `If` around some."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, helper, numpy_helper

from fsdet.inference.export.loop_nodes import rename
from fsdet.inference.export.parts import Part


class Wiring:
    """Each method adds to `graph`, and takes and returns the names of values."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph, self._numbers = graph, count()

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._graph.node.append(node := self._node(operator, *inputs, **attributes))
        return node.output[0]

    def constant(self, value: np.ndarray) -> str:
        return self.node("Constant", value=numpy_helper.from_array(value))

    def optional(self, name: str, default: np.ndarray) -> str:
        """The value of an optional input."""
        given = _branch([self._node("OptionalGetElement", name)], [default])
        is_given = self.node("OptionalHasElement", name)
        return self.node("If", is_given, then_branch=given, else_branch=self._giving([default]))

    def has_rows(self, *values: str) -> str:
        """Whether any of these vectors, which are of one type, is not empty."""
        size = self.node("Size", self.node("Concat", *values, axis=0))
        return self.node("Cast", size, to=onnx.TensorProto.BOOL)

    def call(self, proto: onnx.ModelProto, inputs: Sequence[str]) -> list[str]:
        body = self._adopted(proto, inputs)
        self._graph.node.extend(body.node)
        self._graph.initializer.extend(body.initializer)
        return [value.name for value in body.output]

    def call_if(self, condition: str | None, part: Part, inputs: Sequence[str]) -> list[str]:
        """With no condition, it always runs."""
        if condition is None:
            return self.call(part.proto, inputs)
        body = self._adopted(part.proto, inputs)
        for value in body.output:
            value.type.tensor_type.ClearField("shape")  # the exporter's guesses can be too narrow
        outputs = [self._name() for _ in body.output]
        branches: Any = {"then_branch": body, "else_branch": self._giving(part.nothing)}
        self._graph.node.append(helper.make_node("If", [condition], outputs, **branches))
        return outputs

    def _adopted(self, proto: onnx.ModelProto, inputs: Sequence[str]) -> GraphProto:
        """A copy that reads `inputs` in place of its own, and has no name in common with others."""
        body = GraphProto()
        body.CopyFrom(proto.graph)
        shared = {own.name: name for own, name in zip(body.input, inputs, strict=True)}
        del body.input[:]
        rename(body, f"{self._name()}/", shared)
        return body

    def _giving(self, values: Sequence[np.ndarray]) -> GraphProto:
        nodes = [self._node("Constant", value=numpy_helper.from_array(one)) for one in values]
        return _branch(nodes, values)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> NodeProto:
        return helper.make_node(operator, inputs, [self._name()], **attributes)

    def _name(self) -> str:
        return f"v{next(self._numbers)}"


def _branch(nodes: Sequence[NodeProto], like: Sequence[np.ndarray]) -> GraphProto:
    """A graph that gives each node's output."""
    kinds = (helper.np_dtype_to_tensor_dtype(value.dtype) for value in like)
    outputs = [
        helper.make_tensor_value_info(node.output[0], kind, None)
        for node, kind in zip(nodes, kinds, strict=True)
    ]
    return helper.make_graph(nodes, outputs[0].name, [], outputs)
