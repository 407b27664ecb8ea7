"""Puts the reads of a list or tensor before its update, so that the update need not copy it."""

from __future__ import annotations

import collections

from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.passes.facts import size_in_bytes
from weirflow.runtime.tensor import SMALL

_UPDATES = ("TensorScatter", "TensorStridedSliceUpdate", "_Tensor")


def updated_by(node: Operation) -> SymbolicTensor | None:
    """The input that the node changes in place, if that is its last use."""
    if node.type == "_MatMulAdd":
        return node.inputs[2] if len(node.inputs[2].dims or ()) == 2 else None
    if not (node.inputs and node.outputs):
        return None
    is_list = node.inputs[0].dtype is dtypes.variant and node.outputs[0].dtype is dtypes.variant
    return node.inputs[0] if is_list or node.type.startswith(_UPDATES) else None


def _is_dear_to_copy(x: SymbolicTensor) -> bool:
    return x.dtype is dtypes.variant or not is_known(x.dims) or size_in_bytes(x) > SMALL


def read_before_updating(graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
    """Hold each update back, with what depends on it, until its input's last reader has gone."""
    last_reader = {x: node for node in graph.nodes for x in node.inputs}
    ordered: list[Operation] = []
    held: dict[Operation, None] = {}
    awaited: set[Operation] = set()
    for node in graph.nodes:
        awaited.discard(node)
        x = updated_by(node)
        is_early = x is not None and last_reader[x] is not node and _is_dear_to_copy(x)
        if (held or is_early) and node.is_stateful:  # An update may fail, so it passes no effect.
            held[node] = None
            awaited.clear()
        elif (
            is_early and x is not None and x.graph is graph and updated_by(last_reader[x]) is not x
        ):
            held[node] = None
            awaited.add(last_reader[x])
            report["memory", "updates put after reads"] += 1
        elif held and not held.keys().isdisjoint(
            [*[y.op for y in node.inputs], *node.control_inputs]
        ):
            held[node] = None
        else:
            ordered.append(node)
        if held and not awaited:
            ordered += held
            held.clear()
    graph.nodes = ordered
