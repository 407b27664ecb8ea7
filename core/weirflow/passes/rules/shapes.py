"""Rules that drop what passes a value on, and that make constants of what shapes settle."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.frontend.static_values import constant_value
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import broadcast_dims, common_dims, element_count, is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes import facts
from weirflow.passes.patterns import capture, match, rewrite
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Traits
from weirflow.runtime.values import from_numpy

_ELEMENTWISE = Traits(elementwise=True)


@rewrite(
    match("Identity IdentityN Snapshot StopGradient PreventGradient _CustomGradient"),
    phase="shapes",
)
def drop_identity(node: Operation) -> list[SymbolicTensor] | None:
    """Gradients have been taken by now, so these ops do nothing."""
    unused = node.inputs[len(node.outputs) :]
    return None if any(x.op.control_inputs for x in unused) else node.inputs[: len(node.outputs)]


@rewrite(match("EnsureShape PlaceholderWithDefault", capture("x")), phase="shapes")
def drop_proven_check(node: Operation, x: SymbolicTensor) -> Tensor | None:
    """A shape that is known need not be checked."""
    wanted = node.attrs["shape"]
    return x if common_dims(x.dims, wanted) == wanted else None


@rewrite(match("Shape ShapeN Size Rank StridedSlice Slice Unpack Gather GatherV2"), phase="shapes")
def materialise_shape(node: Operation) -> list[Tensor] | None:
    """Shapes, and the known entries of partly known ones, become constants."""
    if not node.outputs[0].dtype.is_integer:
        return None
    for y in node.outputs:
        y._known = None
    values = [constant_value(y) for y in node.outputs]
    return None if any(x is None for x in values) else [from_numpy(np.array(x)) for x in values]


@rewrite(match("TensorListLength", capture("items")), phase="shapes")
def materialise_length(items: SymbolicTensor) -> Tensor | None:
    """The length of a list that cannot grow."""
    return None if items._length is None else from_numpy(np.array(items._length, np.int32))


@rewrite(match("ZerosLike OnesLike", capture("x")), phase="shapes")
def fill_known_shape(node: Operation, x: SymbolicTensor) -> Tensor | None:
    """zeros_like(x) need not wait for x, or keep it, if its shape is known."""
    if not is_known(x.dims) or not (x.dtype.is_numeric or x.dtype.is_bool):
        return None
    value = np.array(node.type == "OnesLike", x.dtype.as_numpy_dtype)
    return ops.Fill(np.array(x.dims, np.int64), value)


def _before_broadcast(x: SymbolicTensor) -> Any:
    """A smaller tensor that broadcasts to this one; failing that, the tensor."""
    node = x.op
    if node.type in ("BroadcastTo", "Fill") and not node.control_inputs and facts.cannot_fail(node):
        return node.inputs[node.type == "Fill"]
    if x.dims and (values := facts.value_of(x)) is not None:
        number = facts.uniform_value(values)
        return x if number is None else from_numpy(np.array(number))
    return x


@rewrite(
    match(_ELEMENTWISE, match("BroadcastTo Fill Const")),
    match(_ELEMENTWISE, capture("_"), match("BroadcastTo Fill Const")),
    match(_ELEMENTWISE, capture("_"), capture("__"), match("BroadcastTo Fill Const")),
    phase="shapes",
)
def broadcast_late(node: Operation, **_: Any) -> Tensor | None:
    """f(broadcast(x), y) -> f(x, y), broadcast afterwards if `y` does not give the shape."""
    op, wanted = node.definition, node.outputs[0].dims
    inputs = [_before_broadcast(x) for x in node.inputs]
    if all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
        return None
    if not (getattr(op, "_broadcasts", False) and op.signature.has_one_output):
        return None
    if not element_count(wanted) or not all(is_known(x.dims) for x in inputs):
        return None
    dims: Any = ()
    for x in inputs:
        dims = broadcast_dims(dims, x.dims)
    if dims != wanted and all(x.op.type == "Const" for x in node.inputs if x.dims == wanted):
        return None  # To broadcast afterwards would only add a node.
    (result,) = node.graph.add_node(op, inputs, node.attrs).outputs  # type: ignore[attr-defined]
    return result if dims == wanted else ops.BroadcastTo(result, np.array(wanted, np.int64))
