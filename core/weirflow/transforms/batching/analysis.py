"""Which tensors of a graph differ between lanes."""

from __future__ import annotations

from collections.abc import Iterable

from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.walks import VARIABLE_READS

# Shapes are the same in all lanes, whatever the values.
MEASURES = frozenset(["Shape", "ShapeN", "Size", "Rank", "TensorListLength"])

# Stateful ops that do the same whether lanes run together or in turn.
_HARMLESS = {*VARIABLE_READS, "VarIsInitializedOp", "Assert", "CheckNumerics"}
_DRAWS = {
    *("_RunKey", "RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"),
    *("Multinomial", "RandomGamma", "RandomPoissonV2", "RandomShuffle"),
}


def first_effect(graph: Graph) -> Operation | None:
    """A node that could show the order in which the lanes run, if there is one."""
    stateful = (node for node in graph.walk() if node.definition.traits.stateful)
    return next((node for node in stateful if node.type not in _HARMLESS | _DRAWS), None)


def spread(nodes: Iterable[Operation], batched: set[SymbolicTensor]) -> None:
    """Add the tensors of these nodes that depend on those which are `batched`, or on a draw."""
    for node in nodes:
        if node.type == "While":
            _spread_through_loop(node, batched)
        elif node.type == "If":
            _spread_through_branches(node, batched)
        elif node.type in _DRAWS or not (node.type in MEASURES or batched.isdisjoint(node.inputs)):
            batched.update(node.outputs)


def _spread_through_branches(node: Operation, batched: set[SymbolicTensor]) -> None:
    for branch in node.subgraphs:
        spread(branch.nodes, batched)
        batched.update(y for x, y in zip(branch.outputs, node.outputs, strict=True) if x in batched)
    if node.inputs[0] in batched:
        batched.update(node.outputs)


def _spread_through_loop(node: Operation, batched: set[SymbolicTensor]) -> None:
    """A variable that is the same in all lanes that are still running stays unbatched inside."""
    cond, body = node.subgraphs
    variables, sources = body.inputs[1:], node.inputs
    while True:
        new = {v for v, x in zip(variables, sources, strict=False) if x in batched} - batched
        if not new and sources is body.outputs:
            break
        batched.update(new)
        spread(body.nodes, batched)
        sources = body.outputs
    for variable, tested, y in zip(variables, cond.inputs[1:], node.outputs, strict=False):
        if variable in batched:
            batched.update((tested, y))
    spread(cond.nodes, batched)
    if cond.outputs[0] in batched:
        batched.update(node.outputs)
