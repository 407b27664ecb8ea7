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


Rows = tuple[int, ...]
"""Leading dims, each of whose entries is a row."""


def _dims(x: SymbolicTensor) -> tuple[int, ...]:
    assert is_known(x.dims)
    return x.dims


def _is_cut(node: Operation, x: SymbolicTensor, rows: Rows) -> bool:
    """Whether the node takes only a row of this input for each of its own."""
    if not node.definition.traits.elementwise:
        return x is node.inputs[0]
    return len(_dims(x)) == len(_dims(node.outputs[0])) and _dims(x)[: len(rows)] == rows


def _rows_of(node: Operation) -> Rows | None:
    """The most leading dims whose rows the node treats one by one, with a native kernel."""
    is_elementwise = facts.expression_of(node) is not None
    if not (is_elementwise or node.type in _REDUCTIONS or node.type in _ROW_WISE):
        return None
    tensors = [*node.inputs, *node.outputs]
    if node.control_inputs or len(tensors) > MOST_OPERANDS:
        return None
    if not all(is_known(x.dims) and facts.size_in_bytes(x) for x in tensors):
        return None
    dims = _dims((node.outputs if is_elementwise else node.inputs)[0])
    rows = dims[:-1]
    if is_elementwise:
        for x in node.inputs:
            padded = ((1,) * len(dims) + _dims(x))[-len(dims) :]
            while not _is_cut(node, x, rows) and math.prod(padded[: len(rows)]) != 1:
                rows = rows[:-1]
        return rows if _fits([node], rows) and facts.cannot_fail(node) else None
    if node.type in _REDUCTIONS:
        axes = facts.value_of(node.inputs[1])
        if axes is None or axes.ravel().tolist() not in ([-1], [len(rows)]):
            return None
    kernel = node.definition._find_kernel(node.attrs)
    return rows if _fits([node], rows) and dims[-1] != 1 and kernel and kernel.is_native else None


def _fits(nodes: list[Operation], rows: Rows) -> bool:
    count, tensors = math.prod(rows), [x for node in nodes for x in (*node.inputs, *node.outputs)]
    return count >= _FEWEST_ROWS and max(map(facts.size_in_bytes, tensors)) <= _LONGEST_ROW * count


def _shared_rows(group: list[Operation], theirs: Rows, node: Operation, own: Rows) -> Rows | None:
    """The rows of the group with the node in it, if it can join."""
    rows, sources = min(theirs, own, key=len), [x for x in node.inputs if x.op in group]
    if not sources or len(group) == _MOST_STAGES or theirs[: len(rows)] != own[: len(rows)]:
        return None
    can_join = all(_is_cut(node, x, rows) for x in sources) and _fits([*group, node], rows)
    return rows if can_join else None


def fuse_rows(graph: Graph, report: collections.Counter[tuple[str, str]]) -> None:
    for node in graph.nodes:
        for inner in node.subgraphs:
            fuse_rows(inner, report)
    uses = collections.Counter([*[x for node in graph.nodes for x in node.inputs], *graph.outputs])
    awaited = {*graph.targets, *[c for node in graph.nodes for c in node.control_inputs]}
    nodes, graph.nodes = graph.nodes, []
    group: list[Operation] = []
    shared: Rows = ()

    def close() -> None:
        if _pays(group):
            graph.nodes.append(_joined(group, shared, uses))
            report["row_fusion", "kernels made"] += 1
        else:
            graph.nodes += group
        group.clear()

    for node in nodes:
        rows = None if node in awaited else _rows_of(node)
        joined = rows and _shared_rows(group, shared, node, rows)
        if not joined and (rows or any(x.op in group for x in node.inputs)):
            close()
        if rows:
            group.append(node)
            shared = joined or rows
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


def _joined(
    nodes: list[Operation], rows: Rows, uses: collections.Counter[SymbolicTensor]
) -> Operation:
    """The node for a group. It takes over the outputs, so their users need no change."""
    last, graph = nodes[-1], nodes[-1].graph
    inside = collections.Counter([x for node in nodes for x in node.inputs])
    made = [y for node in nodes for y in node.outputs]
    # One tensor is two inputs if it is used both by rows and whole.
    reads = {node: [(x, _is_cut(node, x, rows)) for x in node.inputs] for node in nodes}
    given = list({read: None for node in nodes for read in reads[node] if read[0].op not in nodes})
    inputs = [x for x, _ in given]
    outputs = [y for y in made if uses[y] > inside[y]]
    between = [y for y in made if uses[y] <= inside[y]]
    values = [*given, *[(y, True) for y in (*outputs, *between)]]
    numbers = {value: number for number, value in enumerate(values)}
    stages = [
        Stage(
            node.definition,
            node.attrs,
            tuple(numbers[read] for read in reads[node]),
            tuple(numbers[y, True] for y in node.outputs),
        )
        for node in nodes
    ]
    attrs = {
        "stages": tuple(stages),
        "kinds": tuple(x._kind for x, _ in values),
        "leading": rows,
        "whole": tuple(number for (_, is_cut), number in numbers.items() if not is_cut),
        "Tin": tuple(x.dtype for x in inputs),
        "Tout": tuple(y.dtype for y in outputs),
        "_title": last.attrs.get("_title") or last.definition.title,
    }
    joined = Operation(graph, row_blocks, inputs, attrs, last.name, last.origin, (), last.device)
    facts.take_over(joined, outputs)
    return joined
