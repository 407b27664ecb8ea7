"""Joins reductions along the last axis with the element-wise work beside them, as in a layer norm.

The joined kernels run one after the other on a few rows at a time, which stay in the cache. As
in `fusion`, a group is open until some other node needs one of its values.
"""

from __future__ import annotations

import collections
import math

from weirflow.intrinsics.row_blocks import MOST_OPERANDS, Stage, row_blocks
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.passes import facts

_REDUCTIONS = ("Sum", "Mean", "Prod", "Max", "Min")
_ROW_WISE = ("Softmax", "LogSoftmax")
_MOST_STAGES = 16
_LONGEST_ROW = 1 << 16  # Bytes.
_FEWEST_ROWS = 16  # Enough to share between threads.


def _rows_of(node: Operation) -> tuple[int, ...] | None:
    """The dims before the last, if the node treats each row by itself with a native kernel."""
    is_elementwise = facts.expression_of(node) is not None
    if not (is_elementwise or node.type in _REDUCTIONS or node.type in _ROW_WISE):
        return None
    tensors, dims = [*node.inputs, *node.outputs], node.outputs[0].dims
    if not (is_known(dims) and all(is_known(x.dims) for x in tensors)) or len(dims) < 2:
        return None
    rows, first = dims[:-1], node.inputs[0].dims or (0,)
    if math.prod(rows) < _FEWEST_ROWS or node.control_inputs or len(tensors) > MOST_OPERANDS:
        return None
    if not all(0 < facts.size_in_bytes(x) <= _LONGEST_ROW * math.prod(rows) for x in tensors):
        return None
    if is_elementwise:
        fits = all(x.dims[:-1] == rows or math.prod(x.dims[:-1]) == 1 for x in node.inputs)  # type: ignore[index, arg-type]
        return rows if fits and facts.cannot_fail(node) else None
    if node.type in _REDUCTIONS:
        axes = facts.value_of(node.inputs[1])
        if axes is None or axes.ravel().tolist() not in ([-1], [len(rows)]):
            return None
    kernel = node.definition._find_kernel(node.attrs)
    return rows if first[:-1] == rows and first[-1] != 1 and kernel and kernel.is_native else None


def fuse_rows(graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
    for node in graph.nodes:
        for inner in node.subgraphs:
            fuse_rows(inner, report)
    uses = collections.Counter([*[x for node in graph.nodes for x in node.inputs], *graph.outputs])
    awaited = {*graph.targets, *[c for node in graph.nodes for c in node.control_inputs]}
    nodes, graph.nodes = graph.nodes, []
    group: dict[Operation, tuple[int, ...]] = {}

    def close() -> None:
        if _pays(list(group)):
            graph.nodes.append(_joined(list(group), uses))
            report["row_fusion", "kernels made"] += 1
        else:
            graph.nodes += group
        group.clear()

    for node in nodes:
        rows = None if node in awaited else _rows_of(node)
        sources = [x.op for x in node.inputs if x.op in group]
        joins = sources and rows == group[sources[0]] and len(group) < _MOST_STAGES
        if not joins and (sources or rows):
            close()
        if rows:
            group[node] = rows
        else:
            graph.nodes.append(node)
    close()


def _pays(nodes: list[Operation]) -> bool:
    """Whether there is a reduction, and a large tensor that no longer has to be read afresh."""
    if all(node.definition.traits.elementwise for node in nodes):
        return False
    tensors = [x for node in nodes for x in {*node.inputs, *node.outputs}]
    large = [x for x in tensors if facts.size_in_bytes(x) > facts.LARGE]
    return len(set(large)) < len(large)


def _joined(nodes: list[Operation], uses: collections.Counter[SymbolicTensor]) -> Operation:
    """The node for a group. It takes over the outputs, so their users need no change."""
    last, graph = nodes[-1], nodes[-1].graph
    inside = collections.Counter([x for node in nodes for x in node.inputs])
    made = [y for node in nodes for y in node.outputs]
    inputs = list({x: None for x in inside if x.op not in nodes})
    outputs = [y for y in made if uses[y] > inside[y]]
    values = [*inputs, *outputs, *[y for y in made if uses[y] <= inside[y]]]
    numbers = {x: number for number, x in enumerate(values)}
    stages = [
        Stage(
            node.definition,
            node.attrs,
            tuple(numbers[x] for x in node.inputs),
            tuple(numbers[y] for y in node.outputs),
        )
        for node in nodes
    ]
    attrs = {
        "stages": tuple(stages),
        "kinds": tuple(x._kind for x in values),
        "Tin": tuple(x.dtype for x in inputs),
        "Tout": tuple(y.dtype for y in outputs),
        "_title": last.attrs.get("_title") or last.definition.title,
    }
    joined = Operation(graph, row_blocks, inputs, attrs, last.name, last.origin, (), last.device)
    joined.outputs = outputs
    for index, y in enumerate(outputs):
        y.op, y.value_index = joined, index
    return joined
