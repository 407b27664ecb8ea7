"""Walks a graph and calls its translators: while tracing to build ops, and otherwise to run them.

A value is a tensor, a `Permuted`, a list of tensors (a sequence), or None (an empty optional).
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import weirflow as wf
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.onnx.graphs import Graph, Node
from weirflow.formats.onnx.layout import is_constant, plain
from weirflow.formats.onnx.static import NotStaticError, folding, frozen
from weirflow.frontend.static_values import constant_value
from weirflow.ir.errors import InvalidArgumentError, UnimplementedError
from weirflow.ir.graph import SymbolicTensor

# What Python raises when a translator is given inputs that break the operator's rules.
_MISUSE = ArithmeticError, AttributeError, LookupError, TypeError, ValueError, InvalidArgumentError


class Subgraph:
    """A branch or a loop's body as a function, which sees the values around its node."""

    def __init__(self, graph: Graph, outer: Mapping[str, Any]) -> None:
        self._graph = graph
        self._captures = {name: outer[name] for name in graph.captures}
        self.outputs = graph.outputs

    def __call__(self, *inputs: Any) -> list[Any]:
        names = [port.name for port in self._graph.inputs]
        if len(inputs) != len(names):
            raise ValueError(f"its graph takes {len(names)} inputs, but is given {len(inputs)}.")
        return run_graph(self._graph, self._captures | dict(zip(names, inputs, strict=True)))


def run_graph(graph: Graph, given: Mapping[str, Any]) -> list[Any]:
    """The graph's outputs, given its inputs and captures."""
    return [plain(value) for value in _walk(graph, given)]


def node_name(name: str) -> str:
    """An ONNX name, which may be any text, as one that our graphs take."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "node"


def _walk(graph: Graph, given: Mapping[str, Any]) -> list[Any]:
    values = {**graph.initializers, **given, "": None}
    for node in graph.nodes:
        try:
            results = _run_node(node, [values[name] for name in node.inputs], values)
        except UnimplementedError as error:
            raise type(error)(f"{node.label}: {error.message}") from None
        except _MISUSE as error:
            raise InvalidGraphError(f"{node.label}: {error}") from error
        if len(results) < len(node.outputs):
            raise InvalidGraphError(f"{node.label} has only {len(results)} outputs.")
        values.update([pair for pair in zip(node.outputs, results, strict=False) if pair[0]])
        for name in node.last_uses:
            del values[name]
    return [values[port.name] for port in graph.outputs]


def _run_node(node: Node, inputs: list[Any], values: Mapping[str, Any]) -> Sequence[Any]:
    if wf.executing_eagerly():
        return _translate(node, inputs, values)
    if any(getattr(x, "dims", ()) is None for x in inputs):
        raise NotStaticError("its inputs' ranks must be known when the model is traced.")
    is_pure = node.translator and not node.translator.random and not node.subgraphs
    if is_pure and all(map(is_constant, inputs)):
        return _fold(node, inputs)
    with wf.name_scope(node_name(node.name)):
        return [_settled(result) for result in _translate(node, inputs, values)]


def _fold(node: Node, inputs: list[Any]) -> list[Any]:
    """Run the node now. What comes from the weights alone is shared by all traces."""
    folded = node.folded
    if folded is None or any(x is not y for x, y in zip(inputs, folded[0], strict=True)):
        with folding():
            folded = node.folded = inputs, list(_translate(node, inputs, {}))
    return folded[1]


def _translate(node: Node, inputs: list[Any], values: Mapping[str, Any]) -> Sequence[Any]:
    if node.body is not None:
        body = node.body(inputs)
        names = [port.name for port in body.inputs]
        return _walk(body, dict.fromkeys(names) | dict(zip(names, inputs, strict=False)))
    assert node.translator is not None
    attrs = {
        name: Subgraph(value, values) if isinstance(value, Graph) else value
        for name, value in node.attrs.items()
    }
    result = node.translator.function(
        *(inputs if node.translator.lazy else map(plain, inputs)), **attrs
    )
    return result if isinstance(result, tuple) else (result,)


def _settled(value: Any) -> Any:
    """A constant in place of a size that is known although others of its shape are not."""
    if isinstance(value, SymbolicTensor) and (value.dtype.is_integer or value.dtype.is_bool):
        known = constant_value(value)
        return value if known is None else frozen(known)
    return value
