"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    Dims,
    Draw,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    constant_value,
    convert_to_tensor,
    float32,
    float64,
    format_dims,
    normalize_axis,
    op,
    ops,
)
from weirflow_ops._sizes import narrowed
from weirflow_ops.nn import _native

_SPECIAL_ROWS = [[200, 0, -200], [0, -np.inf, 1], [1, np.nan, 0], [np.inf, 0, 0], [-np.inf] * 3]


def _same_dims(node: Node) -> Dims:
    if node.inputs[0].dims == ():
        raise ValueError("The logits must have at least one axis, but are a scalar.")
    return node.inputs[0].dims


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """The log-softmax along the last axis, in float64."""
    with np.errstate(all="ignore"):
        shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True, initial=-np.inf)
        return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def through_softmax(probabilities: Tensor, dy: Tensor) -> Tensor:
    """The gradient of the logits, given that of their softmax."""
    return (dy - ops.Sum(dy * probabilities, -1, keep_dims=True)) * probabilities


@op("Softmax(logits: T) -> softmax: T", types={"T": FLOATS})
def softmax_op(node: Node) -> Dims:
    """exp(x) / sum(exp(x)) along the last axis, without overflow."""
    return _same_dims(node)


softmax_op.native(_native.softmax, types={"T": (float32, float64)})


@softmax_op.kernel(widen=True)
def _(logits: np.ndarray) -> np.ndarray:
    return np.exp(log_probabilities(logits)).astype(logits.dtype)


@softmax_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return through_softmax(node.outputs[0], dy)


@op("LogSoftmax(logits: T) -> logsoftmax: T", types={"T": FLOATS})
def log_softmax_op(node: Node) -> Dims:
    """x - log(sum(exp(x))) along the last axis, without overflow."""
    return _same_dims(node)


log_softmax_op.native(_native.log_softmax, types={"T": (float32, float64)})


@log_softmax_op.kernel(widen=True)
def _(logits: np.ndarray) -> np.ndarray:
    return log_probabilities(logits).astype(logits.dtype)


@log_softmax_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return dy - ops.Sum(dy, -1, keep_dims=True) * ops.Exp(node.outputs[0])


def _batch(node: Node, batched: Sequence[bool]) -> Tensor:
    return getattr(ops, node.type)(node.inputs[0])


def _samples(draw: Draw) -> Iterator[Sample]:
    for shape in ((1,), (2, 2, 3), (19, 2), (2, 21), (0, 3), (3, 0)):
        yield Sample(draw(*shape))
    yield Sample(draw(3, 1000, low=-30, high=30), gradient=False)
    yield Sample(draw.array(_SPECIAL_ROWS), gradient=False)
    yield Sample(np.tile(draw.array(_SPECIAL_ROWS), 7), gradient=False)
    yield Sample(draw(), fails=True)


for _op in (softmax_op, log_softmax_op):
    _op.batching(_batch)
    _op.samples(_samples)


@op(
    "_SoftmaxAlong(logits: T, *, axis: int) -> softmax: T",
    types={"T": (float32, float64)},
    traits=Traits(total=True),
)
def softmax_along_op(node: Node) -> Dims:
    """Softmax along an axis that is counted from the first."""
    dims, axis = node.inputs[0].dims, node.attrs["axis"]
    if axis < 0 or (dims is not None and axis >= len(dims)):
        raise ValueError(f"Axis {axis} is out of range for shape {format_dims(dims)}.")
    return dims


softmax_along_op.native(_native.softmax_along)


@softmax_along_op.composite
def _(node: Node) -> Tensor:
    return softmax(node.inputs[0], node.attrs["axis"])


@softmax_along_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape, axis in ((2, 3, 2), 1), ((3, 2), 1), ((0, 3), 0), ((3, 0), 0):
        yield Sample(draw(*shape), axis=axis)
    yield Sample(draw(2, 5, 147, low=-60, high=60), axis=1, gradient=False)
    yield Sample(draw.array(_SPECIAL_ROWS).T, axis=0, gradient=False)
    yield Sample(draw(3), axis=1, fails=True)


def _along(rows_op: Op, logits: Any, axis: Any, name: str | None) -> Tensor:
    """Apply an op that works along the last axis to any axis, by swapping the two."""
    if axis is None or (type(axis) is int and axis == -1):
        return rows_op(logits, name=name)
    logits, known = convert_to_tensor(logits), constant_value(axis)
    order: Any
    if known is None or logits.dims is None:
        axes = ops.Range(0, ops.Rank(logits), 1)
        chosen, last = axes[narrowed(axis)], axes[-1]
        order = ops.SelectV2(ops.Equal(axes, last), chosen, axes)
        order = ops.SelectV2(ops.Equal(axes, chosen), last, order)
    else:
        order = list(range(len(logits.dims)))
        position = normalize_axis(int(known), len(order))
        if position == order[-1]:
            return rows_op(logits, name=name)
        order[position], order[-1] = order[-1], position
    result = ops.Transpose(rows_op(ops.Transpose(logits, order)), order, name=name)
    result.set_shape(logits.dims)
    return result


def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Probabilities in proportion to exp(logits), along `axis` (the last if None)."""
    return _along(softmax_op, logits, axis, name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, finite even where the probability underflows."""
    return _along(log_softmax_op, logits, axis, name)
