"""Walks over graphs. None recurses, since real graphs are deep."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable

from weirflow.ir.graph import Graph, Operation, SymbolicTensor


def ancestors(
    tensors: Iterable[SymbolicTensor],
    nodes: Iterable[Operation] = (),
    *,
    until: Callable[[SymbolicTensor], bool] | None = None,
    controls: bool = False,
) -> list[Operation]:
    """`ancestor_set`, in program order."""
    found = ancestor_set(tensors, nodes, until=until, controls=controls)
    counts = collections.Counter([node.graph for node in found])
    ordered: list[Operation] = []
    for graph in sorted(counts, key=depth):  # They are often the last few of very many.
        latest_first = (node for node in reversed(graph.nodes) if node in found)
        ordered += reversed([*itertools.islice(latest_first, counts[graph])])
    return ordered


def ancestor_set(
    tensors: Iterable[SymbolicTensor],
    nodes: Iterable[Operation] = (),
    *,
    until: Callable[[SymbolicTensor], bool] | None = None,
    controls: bool = False,
) -> set[Operation]:
    """These nodes, and all that they and the tensors depend on.

    The walk does not pass a tensor for which `until` holds. With `controls`, it follows control
    edges too.
    """
    found: set[Operation] = set()
    pending = [*nodes, *[tensor.op for tensor in tensors if not (until and until(tensor))]]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [tensor.op for tensor in node.inputs if not (until and until(tensor))]
            if controls:
                pending += node.control_inputs
    return found


def depth(graph: Graph) -> int:
    """How many graphs enclose this one."""
    count = 0
    while graph.parent is not None:
        graph, count = graph.parent, count + 1
    return count


def live_nodes(graph: Graph, outputs: Iterable[SymbolicTensor]) -> list[Operation]:
    """The graph's own nodes that these tensors or its effects need, in order."""
    found: set[Operation] = set()
    pending = [*graph.targets, *[tensor.op for tensor in outputs]]
    if graph.is_stateful:
        pending += [node for node in graph.nodes if has_effect(node)]
    while pending:
        if (node := pending.pop()) not in found and node.graph is graph:
            found.add(node)
            pending += [tensor.op for tensor in node.inputs]
            pending += node.control_inputs
    return [node for node in graph.nodes if node in found]


VARIABLE_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")
"""The stateful ops whose result follows from a variable's value, which they leave as it is."""
_MERE_READS = (*VARIABLE_READS, "VarIsInitializedOp")


def has_effect(node: Operation) -> bool:
    """Whether it must run even if nothing uses it."""
    return node.is_stateful and node.type not in _MERE_READS
