"""Cutting and freezing GraphDefs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from weirflow.formats import old_ops
from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.messages import GraphDef, is_message
from weirflow.formats.node_order import node_name
from weirflow.formats.tensor_protos import write_array
from weirflow.ir import dtypes
from weirflow.ir.errors import UnimplementedError
from weirflow.registry import catalog


def _copy(graph_def: Any) -> Any:
    if not is_message(graph_def, "GraphDef"):
        raise TypeError(f"Expected a GraphDef, got {type(graph_def).__name__}.")
    return GraphDef.FromString(graph_def.SerializeToString())


def _keep(graph_def: Any, names: Collection[str]) -> Any:
    nodes = [node for node in graph_def.node if node.name in names]
    return GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """A GraphDef of only the named nodes and those that they need."""
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names, not one name.")
    graph_def = _copy(graph_def)
    nodes = {node.name: node for node in graph_def.node}
    needed, pending = set(), list(dest_nodes)
    while pending:
        name = pending.pop()
        if name not in nodes:
            raise InvalidGraphError(f"The graph has no node {name!r}.")
        if name not in needed:
            needed.add(name)
            pending += map(node_name, nodes[name].input)
    return _keep(graph_def, needed)


def remove_training_nodes(input_graph: Any, protected_nodes: Sequence[str] | None = None) -> Any:
    """A GraphDef without the CheckNumerics and Identity nodes that it can do without."""
    graph_def = _copy(input_graph)
    kept = set(protected_nodes or ())
    kept |= {each[1:] for node in graph_def.node for each in node.input if each.startswith("^")}
    sources = {
        node.name: node.input[0]
        for node in graph_def.node
        if node.op in ("Identity", "CheckNumerics") and len(node.input) == 1
        if node.name not in kept and not node.input[0].startswith("^")
    }
    for name in sources:  # Shorten each chain of them to one link.
        chain = {name: None}
        while (name := node_name(sources[name])) in sources:
            if name in chain:
                raise InvalidGraphError(f"{name!r} is on a cycle outside a loop.")
            chain[name] = None
        sources.update(dict.fromkeys(chain, sources[next(reversed(chain))]))
    for node in graph_def.node:
        node.input[:] = [sources.get(node_name(each), each) for each in node.input]
        node.attr.pop("_class", None)  # It may name a node that has gone.
    return _keep(graph_def, {node.name for node in graph_def.node} - sources.keys())


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Sequence[str] | None = None,
    variable_names_blacklist: Sequence[str] | None = None,
) -> Any:
    """The part of a GraphDef that the outputs need, with the session's values for its variables.
    Only the variables on the whitelist, if there is one, and not on the blacklist are frozen."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    variables = [
        node
        for node in graph_def.node
        if node.op in old_ops.VARIABLES
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    ]
    with sess.graph.as_default(), sess.graph.control_dependencies(None):
        tensors = [sess.graph.get_tensor_by_name(f"{node.name}:0") for node in variables]
        reads = [old_ops.read(x) if x.dtype is dtypes.resource else x for x in tensors]
    for node, read, value in zip(variables, reads, sess.run(reads), strict=True):
        _become(node, "Const", dtype=read.dtype.as_datatype_enum)
        write_array(np.asarray(value, read.dtype.as_numpy_dtype), node.attr["value"].tensor)
    names = {node.name for node in variables}
    for node in graph_def.node:
        if names.isdisjoint(node_name(each) for each in node.input if each[:1] != "^"):
            continue
        if node.op == "ReadVariableOp":
            _become(node, "Identity", T=node.attr["dtype"].type)
        elif _takes_handle(node):
            raise UnimplementedError(
                f"{node.op} {node.name!r} takes a variable itself, so that cannot be frozen. Read "
                "the variable before any loop, branch or lookup, or put it on the blacklist."
            )
    return graph_def


def _become(node: Any, op: str, **types: int) -> None:
    node.op = op
    node.ClearField("attr")
    for name, number in types.items():
        node.attr[name].type = number


def _takes_handle(node: Any) -> bool:
    """Whether the node needs more of a variable than its value."""
    if node.op in old_ops.VARIABLE_OPS:
        return True
    numbers = {n for value in node.attr.values() for n in (value.type, *value.list.type)}
    op = catalog.find(node.op)
    return dtypes.resource.as_datatype_enum in numbers or (
        op is not None and any(each.dtype is dtypes.resource for each in op.signature.inputs)
    )
