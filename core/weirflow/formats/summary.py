"""What can be said of a GraphDef without importing it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from weirflow.formats import functions, old_ops
from weirflow.formats.attributes import read_attr
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.node_order import node_name
from weirflow.ir.specs import Kind
from weirflow.registry import catalog

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
# Ops that are often left without a consumer, though nobody wants their values.
_LEFTOVERS = {
    *_PLACEHOLDERS,
    *old_ops.VARIABLE_OPS,
    "Const",
    "Switch",
    "Exit",
    "VarIsInitializedOp",
}


def _all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def op_counts(graph_def: Any) -> Counter[str]:
    """How often each op is used, in functions too."""
    return Counter(node.op for node in _all_nodes(graph_def))


def missing_ops(graph_def: Any) -> dict[str, str]:
    """The ops that no installed package has, each with the first node that uses it."""
    library = functions.Library(graph_def.library)
    users: dict[str, str] = {}
    for body in [graph_def.node, *(each.node_def for each in library.reachable(graph_def.node))]:
        for node in body:
            if node.op not in users:
                users[node.op] = node.name
    known = {*functions.FUNCTIONAL_OPS, *old_ops.NAMES, *library.functions}
    return {op: users[op] for op in sorted(users.keys() - known) if catalog.find(op) is None}


def likely_inputs(graph_def: Any) -> list[Any]:
    """The placeholders."""
    return [node for node in graph_def.node if node.op in _PLACEHOLDERS]


def likely_outputs(graph_def: Any) -> list[Any]:
    """The nodes with a value that nothing takes."""
    used = {node_name(reference) for node in graph_def.node for reference in node.input}
    pivots = {node.name for node in graph_def.node if node.op == "Switch"}
    return [
        node
        for node in graph_def.node
        if node.name not in used
        and node.op not in _LEFTOVERS
        and not any(node_name(reference) in pivots for reference in node.input)
        and ((op := catalog.find(node.op)) is None or op.signature.outputs)
    ]


def declared_kind(node: Any) -> Kind | None:
    """The dtype and shape that a placeholder states."""
    try:
        return Kind(read_attr(node.attr, "dtype", "type"), read_attr(node.attr, "shape", "shape"))
    except InvalidGraphError:
        return None
