"""Walks over graphs. None recurses, since real graphs are deep."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from weirflow.ir.graph import Graph, Operation, SymbolicTensor


def ancestors(
    tensors: Iterable[SymbolicTensor],
    nodes: Iterable[Operation] = (),
    *,
    until: Callable[[SymbolicTensor], bool] | None = None,
    controls: bool = False,
) -> list[Operation]:
    """These nodes, and all that they and the tensors depend on, in program order.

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
    graphs = sorted({node.graph for node in found}, key=depth)
    return [node for graph in graphs for node in graph.nodes if node in found]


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
