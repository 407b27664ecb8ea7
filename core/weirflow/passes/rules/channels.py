"""Images stay with their channels last from one convolution to the next.

A convolution with channels first is one with channels last between two transposes. These rules
move the second past whatever follows it, until it cancels with the first of the next layer. They
stop at a reduction, since that would sum in another order.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.frontend.conversion import constant
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import value_of
from weirflow.passes.patterns import Match, capture, match, rewrite
from weirflow.passes.rules.layout import is_permutation, reshaped
from weirflow.registry.catalog import ops
from weirflow.registry.definition import Traits

_ELEMENTWISE = Traits(elementwise=True)
_PERM = capture("perm", constant=True)
_TRANSPOSED = match("Transpose", capture("x"), _PERM)
_ONLY_TRANSPOSED = match("Transpose", capture("x"), _PERM, sole=True)
_CONSTANT = capture("c", constant=True)


def _among_inputs(op: str | Traits, operand: Match, count: int) -> list[Match]:
    """Patterns that have the operand as one of the first `count` inputs."""
    others = [capture("_" * (index + 1)) for index in range(count)]
    return [match(op, *others[:index], operand) for index in range(count)]


def _makes_channels_first(perm: np.ndarray, x: SymbolicTensor) -> bool:
    return is_permutation(perm, x) and perm.tolist() in ([0, 3, 1, 2], [0, 4, 1, 2, 3])


def _undone(y: SymbolicTensor, perm: np.ndarray) -> Tensor | None:
    """What `perm` would transpose to `y`, or to what it broadcasts to, if that takes no work."""
    if y.dims == ():
        return y
    if y.op.type == "Transpose" and np.array_equal(value_of(y.op.inputs[1]), perm):  # type: ignore[arg-type]
        return y.op.inputs[0]
    if not is_known(y.dims) or len(y.dims) > len(perm):
        return None
    dims, inverse = (1,) * (len(perm) - len(y.dims)) + y.dims, np.argsort(perm)
    if (values := value_of(y)) is not None:
        return ops.Transpose(values.reshape(dims), inverse)
    long = [axis for axis in inverse if dims[axis] != 1]
    return reshaped(y, [dims[axis] for axis in inverse]) if long == sorted(long) else None


def _all_undone(tensors: list[SymbolicTensor], perm: np.ndarray) -> list[Tensor] | None:
    """The same for images, which are transposed if they must be."""
    if any(y.op.control_inputs or len(y.dims or ()) != len(perm) for y in tensors):
        return None
    return [_undone_anyhow(y, perm) for y in tensors]


def _undone_anyhow(y: SymbolicTensor, perm: np.ndarray) -> Tensor:
    if (undone := _undone(y, perm)) is not None:
        return undone
    for _ in range(len(perm) - len(y.dims or ())):
        y = ops.ExpandDims(y, 0)
    return ops.Transpose(y, np.argsort(perm))


def _again(node: Operation, inputs: list[Any], perm: np.ndarray, **changes: Any) -> list[Tensor]:
    """The node's op on these inputs, and then the transpose."""
    fresh = node.graph.add_node(node.definition, inputs, {**node.attrs, **changes})  # type: ignore[attr-defined]
    return [ops.Transpose(y, perm) for y in fresh.outputs]


@rewrite(*_among_inputs(_ELEMENTWISE, _ONLY_TRANSPOSED, 2), phase="layout")
def transpose_late(node: Operation, x: SymbolicTensor, perm: np.ndarray, **_: Any) -> Any:
    """f(transpose(x)) -> transpose(f(x)) for images, if no other input needs a transpose."""
    if len(perm) < 4 or not is_permutation(perm, x) or len(node.outputs) > 1:
        return None
    inputs = [_undone(y, perm) for y in node.inputs]
    if any(y is None for y in inputs) or any(y.op.control_inputs for y in node.inputs):
        return None
    return _again(node, inputs, perm)


@rewrite(
    *_among_inputs(_ELEMENTWISE, _TRANSPOSED, 3),
    *_among_inputs("AddN", _TRANSPOSED, 2),
    phase="layout",
)
def combine_channels_last(node: Operation, x: SymbolicTensor, perm: np.ndarray, **_: Any) -> Any:
    """The same from channels last to first, whoever else uses it and whatever the other inputs."""
    if not _makes_channels_first(perm, x) or len(node.outputs) > 1:
        return None
    ranks = [-1 if y.dims is None or y.op.control_inputs else len(y.dims) for y in node.inputs]
    if min(ranks) < (len(perm) if node.type == "AddN" else 0) or max(ranks) > len(perm):
        return None
    return _again(node, [_undone_anyhow(y, perm) for y in node.inputs], perm)


@rewrite(
    match("MaxPool AvgPool MaxPool3D AvgPool3D MaxPoolGrad MaxPool3DGrad", _TRANSPOSED),
    match("AvgPoolGrad AvgPool3DGrad", _CONSTANT, _TRANSPOSED),
    phase="layout",
)
def pool_channels_last(
    node: Operation, x: SymbolicTensor, perm: np.ndarray, c: np.ndarray | None = None
) -> Any:
    """pool(transpose(x), "NCHW") -> transpose(pool(x, "NHWC")), and the same of its gradient."""
    names, inverse = node.attrs["data_format"], np.argsort(perm)
    if names[1] != "C" or len(names) != len(perm) or not _makes_channels_first(perm, x):
        return None
    if {*node.attrs["ksize"][:2], *node.attrs["strides"][:2]} != {1}:
        return None  # A window across channels would meet its elements in another order.
    images = _all_undone(node.inputs[c is not None :], perm)
    if images is None or (c is not None and c.shape != perm.shape):
        return None
    changes: dict[str, Any] = {"data_format": "".join([names[axis] for axis in inverse])}
    for key in "ksize", "strides", "explicit_paddings":
        if values := node.attrs.get(key):
            changes[key] = tuple(np.reshape(values, (len(perm), -1))[inverse].ravel().tolist())
    return _again(node, images if c is None else [constant(c[inverse]), *images], perm, **changes)


def _axis_before(axis: SymbolicTensor, perm: np.ndarray) -> Tensor | None:
    value = value_of(axis)
    if value is None or value.ndim or not -len(perm) <= value < len(perm):
        return None
    return constant(perm[value].astype(value.dtype))


@rewrite(*_among_inputs("ConcatV2", _TRANSPOSED, 2), phase="layout")
def join_channels_last(node: Operation, x: SymbolicTensor, perm: np.ndarray, **_: Any) -> Any:
    """concat([transpose(x), y], 1) -> transpose(concat([x, ...], 3))."""
    if not _makes_channels_first(perm, x):
        return None
    axis, images = _axis_before(node.inputs[-1], perm), _all_undone(node.inputs[:-1], perm)
    return None if axis is None or images is None else _again(node, [*images, axis], perm)


@rewrite(match("Split", capture("_"), _TRANSPOSED), match("SplitV", _TRANSPOSED), phase="layout")
def split_channels_last(node: Operation, x: SymbolicTensor, perm: np.ndarray, **_: Any) -> Any:
    """split(transpose(x), 1) -> the transposes of split(x, 3)."""
    is_even = node.type == "Split"
    if not _makes_channels_first(perm, x):
        return None
    if (axis := _axis_before(node.inputs[0 if is_even else 2], perm)) is None:
        return None
    return _again(node, [axis, x] if is_even else [x, node.inputs[1], axis], perm)


@rewrite(match("Pad PadV2 MirrorPad Slice", _TRANSPOSED, _CONSTANT), phase="layout")
def crop_channels_last(node: Operation, x: SymbolicTensor, perm: np.ndarray, **_: Any) -> Any:
    """pad(transpose(x)) -> transpose(pad(x)), and the same of a slice."""
    count = 2 if node.type == "Slice" else 1
    tables: list[Any] = [value_of(y) for y in node.inputs[1 : 1 + count]]
    if not _makes_channels_first(perm, x) or any(np.shape(t)[:1] != perm.shape for t in tables):
        return None
    moved = [constant(table[np.argsort(perm)]) for table in tables]
    return _again(node, [x, *moved, *node.inputs[1 + count :]], perm)
