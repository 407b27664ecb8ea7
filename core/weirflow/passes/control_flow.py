"""What the rewriter does with If and While nodes, and with what is invariant inside a loop."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from weirflow.frontend.replay import Replay
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.shapes import common_dims, is_known, merge_dims
from weirflow.ir.walks import has_effect, live_nodes
from weirflow.passes import facts
from weirflow.registry.catalog import ops

if TYPE_CHECKING:
    from weirflow.passes.rewriter import Rewriter

_LARGEST_SPECULATION = 1 << 24  # Bytes that a loop which never runs may come to cost.
_LARGEST_SELECTED = 256  # Bytes.
_MOST_SPECULATED = 6  # Nodes in the two branches that become selects.


# ---- Branches ----


def add_branch(rewriter: Rewriter, node: Operation) -> None:
    selector, branches = node.inputs[0], node.subgraphs
    may_change = "branches" not in rewriter.disabled
    if may_change and (known := facts.value_of(selector)) is not None and known.ndim == 0:
        taken = branches[int(known) if 0 <= int(known) < len(branches) else -1]
        if node.outputs and not node.control_inputs:
            _inline(rewriter, node, taken)
            return rewriter.replace(node, taken.outputs, ("branches", "known predicates"))
    for branch in branches:
        rewriter.visit(branch)  # type: ignore[arg-type]
    facts.relink(node, [selector])
    columns = list(zip(*[branch.outputs for branch in branches], strict=True))
    for y, results in zip(node.outputs, columns, strict=True):
        dims = functools.reduce(common_dims, [x.dims for x in results])
        if dims != y.dims and not rewriter.learned.isdisjoint(results):
            y.dims = dims
            rewriter.learned.add(y)
    if may_change and not node.control_inputs:
        if selector.op.type == "Reshape" and not facts.cannot_fail(selector.op):
            selector.graph.targets.append(selector.op)  # It checks that there is one predicate.
        if _suits_selects(node, columns):
            return _select(rewriter, node, columns)
        _forward_results(rewriter, node, columns)
    node.graph.nodes.append(node)


def _inline(rewriter: Rewriter, node: Operation, branch: Graph) -> None:
    nodes = live_nodes(branch, branch.outputs)
    for inner in nodes:
        inner.graph = node.graph
        for graph in inner.subgraphs:
            graph.parent = node.graph
    node.graph.targets += branch.targets
    rewriter.add_all(nodes)


def _forward_results(
    rewriter: Rewriter, node: Operation, columns: Sequence[Sequence[SymbolicTensor]]
) -> None:
    """Take a result from outside if every branch does, and give twin results once."""
    first: dict[tuple[int, ...], SymbolicTensor] = {}
    for y, results in zip(node.outputs, columns, strict=True):
        key = tuple(map(id, results))
        same = results[0] if len(set(key)) == 1 < len(key) else first.setdefault(key, y)
        if same is not y:
            rewriter.forward(y, same)
            rewriter.report["branches", "results forwarded"] += 1


def _suits_selects(node: Operation, columns: Sequence[Sequence[SymbolicTensor]]) -> bool:
    """Whether to run both branches costs less than to choose between them."""
    if not (columns and node.inputs[0].dtype.is_bool and node.inputs[0].dims == ()):
        return False
    if len(node.subgraphs) != 2 or node.is_stateful or any(g.targets for g in node.subgraphs):
        return False
    for y, (a, b) in zip(node.outputs, columns, strict=True):
        is_number = y.dtype.is_floating or y.dtype.is_integer or y.dtype.is_bool
        if not (is_number and is_known(a.dims) and a.dims == b.dims):
            return False
    work = [inner for graph in node.subgraphs for inner in live_nodes(graph, graph.outputs)]
    tensors = [*node.outputs, *[inner.outputs[0] for inner in work if inner.outputs]]
    return (
        len(work) <= _MOST_SPECULATED
        and all(facts.size_in_bytes(x) <= _LARGEST_SELECTED for x in tensors)
        and all(facts.is_cheap(inner) and facts.cannot_fail(inner) for inner in work)
    )


def _select(
    rewriter: Rewriter, node: Operation, columns: Sequence[Sequence[SymbolicTensor]]
) -> None:
    for branch in node.subgraphs:
        _inline(rewriter, node, branch)

    def selects() -> list[Any]:
        pairs = [map(rewriter.resolve, reversed(results)) for results in columns]
        return [ops.SelectV2(node.inputs[0], *pair) for pair in pairs]

    rewriter.build(node, selects, ("branches", "made selects"), node)


# ---- Loops ----


def add_loop(rewriter: Rewriter, node: Operation, may_retrace: bool = True) -> None:
    firsts = facts.own_inputs(node)
    may_change = "loops" in rewriter.phases and not node.control_inputs
    if may_change:
        _forward_unchanged(rewriter, node)
    while True:
        if may_change:
            rewriter.loops |= dict.fromkeys(node.subgraphs, _written(rewriter, node))
        for graph in node.subgraphs:
            rewriter.epoch += 1
            rewriter.visit(graph)  # type: ignore[arg-type]
        if not (may_change and _forward_unchanged(rewriter, node)):
            break
    rewriter.epoch += 1
    facts.relink(node, firsts)
    if may_retrace and may_change and _retrace(rewriter, node):
        return
    if may_change:
        _share_histories(rewriter, node)
    node.graph.nodes.append(node)


def _forward_unchanged(rewriter: Rewriter, node: Operation) -> bool:
    """Have the first value stand for each variable that never has another."""
    cond, body = node.subgraphs
    found = False
    for j, result in enumerate(body.outputs):
        first, variable = node.inputs[j], body.inputs[j + 1]
        while result.op.type == "Identity" and not result.op.control_inputs:
            result = result.op.inputs[0]
        is_unchanged = result is variable or rewriter.resolve(result) is first
        if is_unchanged and rewriter.resolve(variable) is variable:
            for tensor in (variable, cond.inputs[j + 1], node.outputs[j]):
                rewriter.forward(tensor, first)
            rewriter.report["loops", "unchanged variables"] += 1
            found = True
    return found


def _retrace(rewriter: Rewriter, node: Operation) -> bool:
    """Build the loop again, if its variables' shapes may now settle on something better."""
    body, graph = node.attrs["body"], node.graph
    ends = zip(node.outputs, node.inputs, body.outputs, strict=False)
    if all(is_known(y.dims) or rewriter.learned.isdisjoint(pair) for y, *pair in ends):
        return False
    start = len(graph.nodes)
    graph._origin = node.origin  # type: ignore[attr-defined]
    try:
        outputs: Any = _Retrace().emit_while(node, list(node.inputs))
        for old, new in zip(node.outputs, outputs, strict=True):
            new.dims = merge_dims(old.dims, new.dims)
    except ValueError:
        outputs = None  # With these shapes the body fails, but only if it runs.
    rewriter.take_back(graph, start)
    if outputs is None:
        return False
    outputs[-1].op.name = node.name
    for old, new in zip(node.outputs, outputs, strict=True):
        if rewriter.resolve(old) is old:
            rewriter.forward(old, new)
    rewriter.report["loops", "shapes settled again"] += 1
    add_loop(rewriter, outputs[-1].op, may_retrace=False)
    return True


class _Retrace(Replay):
    def nodes_of(self, graph: Graph) -> list[Operation]:
        return live_nodes(graph, graph.outputs)


def _share_histories(rewriter: Rewriter, node: Operation) -> None:
    """Note which outputs list the values that a tensor had, and keep one list for each."""
    body = node.attrs["body"]
    histories = node.attrs["histories"] = {}
    for j, result in enumerate(body.outputs):
        if result.op.type != "_ListWrite" or node.inputs[j].op.type != "TensorListZeros":
            continue
        items, index, saved = result.op.inputs
        if items is body.inputs[j + 1] and index is body.inputs[0]:
            y = node.outputs[j]
            if histories.setdefault(saved, y) is not y:
                rewriter.forward(y, histories[saved])
                rewriter.report["loops", "saved values shared"] += 1


def _written(rewriter: Rewriter, loop: Operation) -> set[int] | None:
    """The ids of the handles whose variables a loop may change; None if it may change any."""
    inside = [node for graph in loop.subgraphs if graph.is_stateful for node in graph.walk()]
    effects = [node for node in inside if not node.subgraphs and has_effect(node)]
    handles = [
        rewriter.resolve(x).op
        for each in effects
        for x in each.inputs
        if x.dtype is dtypes.resource
    ]
    is_known_of_all = all(facts.is_plain(effect.definition) for effect in effects)
    if not is_known_of_all or any(handle.type != "Const" for handle in handles):
        return None
    return {id(handle.attrs["value"]) for handle in handles}


def hoist(rewriter: Rewriter, node: Operation) -> None:
    """Move a node out of each loop in which it is invariant, if that cannot be noticed."""
    while node.graph in rewriter.loops and all(x.op.graph is not node.graph for x in node.inputs):
        if node.type == "ReadVariableOp":
            if not _is_steady_read(node, rewriter.loops[node.graph]):
                return
        elif not facts.cannot_fail(node) or sum(map(facts.size_in_bytes, node.outputs)) > max(
            _LARGEST_SPECULATION, sum(map(facts.size_in_bytes, node.inputs))
        ):
            return
        assert node.graph.parent is not None
        node.graph = node.graph.parent
        rewriter.report["loops", "invariants hoisted"] += 1


def _is_steady_read(node: Operation, written: set[int] | None) -> bool:
    """Whether the variable has a value that none of a loop's effects can change. A scalar is
    read anew all the same: it may be a flag by which another thread stops the loop."""
    (handle,) = node.inputs
    if written is None or handle.op.type != "Const" or not node.outputs[0].dims:
        return False
    value = handle.op.attrs["value"]
    return id(value) not in written and facts.evaluate(node, [value]) is not None
