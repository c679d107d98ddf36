"""From a function of tensors to an ONNX graph, and the two loops that such a function may use.

A trace would unroll a Python loop. These loops leave a placeholder instead, and their bodies are
traced afterwards, so a body must take every tensor that it reads as an argument.
"""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import NodeProto, helper
from torch import Tensor, nn

from fsdet.inference.export import loop_nodes
from fsdet.inference.export.operators import PlainOperators

OPSET = 17
_PLACEHOLDER = "placeholder"  # a domain that no finished graph has


@dataclass
class _Loop:
    body: Callable[..., Any]
    state: int  # how many of its arguments it updates; 0 if its results are joined instead
    arguments: Sequence[Tensor]
    results: Sequence[Tensor] = ()

    def run(self) -> tuple[Tensor, ...]:
        if not self.state:
            count, *rest = self.arguments
            steps = (self.body(step, *rest) for step in torch.arange(int(count)))
            rows = [(one,) if isinstance(one, Tensor) else one for one in steps]
            return tuple(torch.cat(column) for column in zip(*rows, strict=True))
        again, state = True, self.arguments[: self.state]
        while again:
            again, *state = self.body(*state, *self.arguments[self.state :])
        return tuple(state)


# Those of the trace in progress. With None, a loop simply runs.
_loops: ContextVar[Any] = ContextVar("loops", default=None)


@contextmanager
def _collecting(loops: list[_Loop] | None) -> Iterator[None]:
    token = _loops.set(loops)
    try:
        yield
    finally:
        _loops.reset(token)


def join_each(count: Tensor, body: Callable[..., Any], *arguments: Tensor) -> tuple[Tensor, ...]:
    """Each float result of `body(i, *arguments)`, joined for i up to `count`, which is from 1."""
    return _leave_placeholder(_Loop(body, 0, (count, *arguments)))


def repeat(
    body: Callable[..., tuple[Tensor, ...]], state: Sequence[Tensor], *arguments: Tensor
) -> tuple[Tensor, ...]:
    """Do `again, *state = body(*state, *arguments)` once, and then for as long as `again`."""
    return _leave_placeholder(_Loop(body, len(state), (*state, *arguments)))


def trace(
    function: Callable[..., Any], example: Mapping[str, Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    """`function` on inputs of the `example`'s types and ranks, and of any size."""
    stream, loops = io.BytesIO(), list[_Loop]()
    axes = {name: {i: f"{name}_{i}" for i in range(x.dim())} for name, x in example.items()}
    with _collecting(loops), _quietly(), torch.no_grad():
        torch.onnx.export(
            _Plainly(function),
            tuple(example.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
            autograd_inlining=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    nodes = [new for node in model.graph.node for new in _expand(node, loops)]
    del model.graph.node[:], model.graph.value_info[:], model.opset_import[:]
    model.graph.node.extend(nodes)
    # The exporter drops inputs that nothing reads, and callers give them by place.
    known = {value.name: value for value in model.graph.input}
    inputs = [known.get(name, onnx.ValueInfoProto(name=name)) for name in example]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.opset_import.append(helper.make_opsetid("", OPSET))
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """When it fails, the exporter's C++ prints the whole graph to stdout, even if not verbose."""
    stdout = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 1)
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


class _Plainly(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *arguments: Tensor) -> Any:
        with PlainOperators(), torch.backends.mkldnn.flags(enabled=False):
            return self.function(*arguments)


def _leave_placeholder(loop: _Loop) -> tuple[Tensor, ...]:
    if (loops := _loops.get()) is None:
        return loop.run()
    loops.append(loop)
    return _Placeholder.apply(len(loops) - 1, *loop.arguments)


class _Placeholder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, number: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        loop = _loops.get()[number]
        with _collecting(None):
            loop.results = loop.run()
        return tuple(loop.results)

    @staticmethod
    def symbolic(graph: Any, number: int, *inputs: Any) -> Any:
        results = _loops.get()[number].results
        made = graph.op(f"{_PLACEHOLDER}::Loop", *inputs, number_i=number, outputs=len(results))
        for value, result in zip(made if len(results) > 1 else [made], results, strict=True):
            kind: Any = torch.TensorType.create_from_tensor(result)
            value.setType(kind.with_sizes([None] * result.dim()))
        return made


def _expand(node: NodeProto, loops: Sequence[_Loop]) -> list[NodeProto]:
    if node.domain != _PLACEHOLDER:
        return [node]
    loop = loops[node.attribute[0].i]
    example = {f"in{i}": tensor.clone() for i, tensor in enumerate(loop.arguments)}
    if not loop.state:
        example["in0"] = torch.tensor(0)
    outputs = [f"out{i}" for i in range(len(loop.results) + bool(loop.state))]
    body = trace(loop.body, example, outputs).graph
    return (loop_nodes.repeating if loop.state else loop_nodes.joining)(node, body)
