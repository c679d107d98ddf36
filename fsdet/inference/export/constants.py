"""Hold each of a graph's constants once."""

import hashlib
from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto, TensorProto

_LEAST_BYTES = 1024  # smaller constants are mostly shapes, which a runtime folds best in place


def make_initializers(graph: GraphProto) -> None:
    """Turn the outer graph's constants into initializers, where quantisers look for weights."""
    names: dict[bytes, str] = {}
    same = {tensor.name: tensor.name for tensor in graph.initializer}
    kept = []
    for node in graph.node:
        name = node.output[0]
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            same[name] = names.setdefault(_digest(tensor), name)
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


def share_repeated(graph: GraphProto) -> None:
    """Move weights that several inner graphs hold, as SAM's decoder's, to the outer one."""
    inner = list(_graphs(graph))[1:]
    digests = {name: _digest(tensor) for one in inner for name, tensor in _weights(one)}
    counts, names = Counter(digests.values()), dict[bytes, str]()
    same = {name: names.setdefault(d, name) for name, d in digests.items() if counts[d] > 1}
    for one in inner:
        for name, tensor in _weights(one):
            if same.get(name) == name:
                tensor.name = name
                graph.initializer.append(tensor)
        for place in reversed(range(len(one.node))):
            if one.node[place].output[0] in same:
                del one.node[place]
        for place in reversed(range(len(one.initializer))):
            if one.initializer[place].name in same:
                del one.initializer[place]
    _redirect(graph, same)


def _weights(graph: GraphProto) -> list[tuple[str, TensorProto]]:
    named = [(n.output[0], n.attribute[0].t) for n in graph.node if n.op_type == "Constant"]
    named += [(tensor.name, tensor) for tensor in graph.initializer]
    return [(name, tensor) for name, tensor in named if len(tensor.raw_data) >= _LEAST_BYTES]


def _digest(tensor: TensorProto) -> bytes:
    """The exporter writes every tensor as raw data."""
    return hashlib.sha256(f"{tensor.data_type}{tensor.dims}".encode() + tensor.raw_data).digest()


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _redirect(graph: GraphProto, same: dict[str, str]) -> None:
    for one in _graphs(graph):
        for node in one.node:
            node.input[:] = [same.get(name, name) for name in node.input]
