"""Spares a loop from saving, for its gradient, what costs less to compute again.

The rewriter notes a loop's `histories`: for each saved tensor of the body, the output that lists
its values. Only a gradient reads such a list, and only at the index of an iteration that ran.
"""

from __future__ import annotations

from weirflow.intrinsics.lists import shape_argument
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.passes import facts
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.registry.catalog import ops

_LARGEST_MOVED = 2048  # Bytes that it is cheaper to transpose or slice again than to save.


@rewrite(match("_ListTake", capture("items"), capture("index")), phase="loops")
def recompute_saved(node: Operation, items: SymbolicTensor, index: SymbolicTensor) -> Tensor | None:
    """An invariant, a counter, or a cheap function of those and of other saved values."""
    loop = items.op
    histories = loop.attrs.get("histories", {}) if loop.type == "While" else {}
    if not histories or index.dims != () or items is loop.outputs[-1]:
        return None
    write = loop.attrs["body"].outputs[items.value_index].op
    if write.type != "_ListWrite" or histories.get(saved := write.inputs[2]) is not items:
        return None
    if _is_free(loop, saved):
        return _revisit(loop, saved, index)
    source = saved.op
    if not all(x in histories or _is_free(loop, x) for x in source.inputs):
        return None
    if not source.inputs or not _is_cheap(source):
        return None
    inputs = [_revisit(loop, x, index) for x in source.inputs]
    copy = node.graph.add_node(source.definition, inputs, source.attrs)  # type: ignore[attr-defined]
    return copy.outputs[saved.value_index]


def _is_cheap(node: Operation) -> bool:
    traits = node.definition.traits
    is_small_move = traits.rearranges and facts.size_in_bytes(node.outputs[0]) <= _LARGEST_MOVED
    is_cheap = traits.view or is_small_move or facts.is_cheap(node)
    return bool(is_cheap) and facts.cannot_fail(node)


def _counter(loop: Operation, x: SymbolicTensor) -> tuple[SymbolicTensor, SymbolicTensor] | None:
    """The first value and the step of an integer variable that goes up evenly."""
    body = loop.attrs["body"]
    if x.op.type != "Placeholder" or not x.dtype.is_integer or x.dims != ():
        return None
    for first, variable, result in zip(loop.inputs, body.inputs[1:], body.outputs, strict=False):
        if variable is x and result.op.type in ("Add", "AddV2"):
            steps = [y for y in result.op.inputs if y is not x]
            if len(steps) == 1 and steps[0].graph is not body:
                return first, steps[0]
    return None


def _is_free(loop: Operation, x: SymbolicTensor) -> bool:
    body = loop.attrs["body"]
    return x.graph is not body or x is body.inputs[0] or _counter(loop, x) is not None


def _revisit(loop: Operation, x: SymbolicTensor, index: SymbolicTensor) -> Tensor:
    """The value that a free or saved tensor had in that iteration."""
    body = loop.attrs["body"]
    if x.graph is not body:
        return x
    if x is body.inputs[0]:
        return index
    if counter := _counter(loop, x):
        return counter[0] + ops.Cast(index, DstT=x.dtype) * counter[1]
    history = loop.attrs["histories"][x]
    return ops._ListTake(history, index, shape_argument(x.dims), element_dtype=x.dtype)
