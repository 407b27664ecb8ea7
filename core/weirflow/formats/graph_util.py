"""Cutting and freezing GraphDefs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.messages import GraphDef, is_message
from weirflow.formats.node_order import node_name
from weirflow.formats.tensor_protos import write_array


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
