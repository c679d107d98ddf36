"""ONNX's `Loop` around a traced body, whose inputs are `in0`, `in1`... and outputs `out0`...

Each function takes the placeholder to be replaced, which has an input for each of the body's.
"""

from collections.abc import Mapping

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper


def joining(placeholder: NodeProto, body: GraphProto) -> list[NodeProto]:
    """The first input counts the steps, whose results are joined along their first axis."""
    own = _adopt(placeholder, body, shared_from=1)
    going, again = _scalar(own + "going"), _scalar(own + "again")
    inputs, outputs = [_scalar(own + "in0", TensorProto.INT64), going], [again]
    nodes = [*body.node, helper.make_node("Identity", [going.name], [again.name])]
    joins = []
    for number, result in enumerate(placeholder.output):
        parts, more, whole = (f"{own}{name}{number}" for name in ("parts", "more", "all"))
        inputs.append(helper.make_tensor_sequence_value_info(parts, TensorProto.FLOAT, None))
        outputs.append(helper.make_tensor_sequence_value_info(more, TensorProto.FLOAT, None))
        nodes.append(helper.make_node("SequenceInsert", [parts, f"{own}out{number}"], [more]))
        joins.append(helper.make_node("ConcatFromSequence", [whole], [result], axis=0))
    step = helper.make_graph(nodes, own, inputs, outputs, body.initializer)
    starts, wholes = [own + "none"] * len(joins), [join.input[0] for join in joins]
    return [
        helper.make_node("SequenceEmpty", [], [own + "none"]),
        helper.make_node("Loop", [placeholder.input[0], "", *starts], wholes, body=step),
        *joins,
    ]


def repeating(placeholder: NodeProto, body: GraphProto) -> list[NodeProto]:
    """The first inputs are the state. The body returns whether to go on, and the next state."""
    state = len(placeholder.output)
    own = _adopt(placeholder, body, shared_from=state)
    inputs = [_scalar(own + "step", TensorProto.INT64), _scalar(own + "going"), *body.input[:state]]
    step = helper.make_graph(body.node, own, inputs, body.output, body.initializer)
    for value in (*step.input[2:], *step.output[1:]):
        value.type.tensor_type.ClearField("shape")  # it changes from step to step
    true = helper.make_tensor("", TensorProto.BOOL, [], [True])
    return [
        helper.make_node("Constant", [], [own + "start"], value=true),
        helper.make_node(
            "Loop", ["", own + "start", *placeholder.input[:state]], placeholder.output, body=step
        ),
    ]


def _scalar(name: str, kind: int = TensorProto.BOOL) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [])


def _adopt(placeholder: NodeProto, body: GraphProto, shared_from: int) -> str:
    """Let the later inputs be the outer graph's values. Returns the prefix of all other names."""
    prefix = f"{placeholder.output[0]}/"
    shared = {f"in{i}": name for i, name in enumerate(placeholder.input) if i >= shared_from}
    rename(body, prefix, shared)
    return prefix


def rename(graph: GraphProto, prefix: str, shared: Mapping[str, str]) -> None:
    """Give the values in `shared` those names, and all else the `prefix`, in inner graphs too."""

    def renamed(name: str) -> str:
        return name and shared.get(name, prefix + name)

    for named in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        named.name = renamed(named.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, prefix, shared)
