"""Running sums and products along an axis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    INDICES,
    NUMBERS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    int32,
    op,
    ops,
)
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import NATIVE, batch_along_axes, declared_attrs, known_axis

_SIGNATURE = "(x: T, axis: Tidx, *, exclusive: bool = False, reverse: bool = False) -> out: T"


def _same_dims(node: Node) -> Dims:
    known_axis(*node.inputs)
    return node.inputs[0].dims


def _accumulate(
    step: np.ufunc, x: np.ndarray, axis: np.ndarray, exclusive: bool, reverse: bool
) -> np.ndarray:
    result = np.full_like(x, step.identity)
    order = slice(None, None, -1 if reverse else 1)
    lines, totals = (np.moveaxis(array, int(axis), 0)[order] for array in (x, result))
    if exclusive:
        lines, totals = lines[:-1], totals[1:]
    wide = x.dtype if x.dtype.kind in "iu" else np.result_type(x.dtype, np.float64)
    with np.errstate(all="ignore"):
        totals[...] = step.accumulate(lines, dtype=wide)
    return result


def _backwards(node: Node) -> dict[str, bool]:
    """The attributes of the scan that gathers, for each input, the outputs that it reached."""
    return {"exclusive": node.attrs["exclusive"], "reverse": not node.attrs["reverse"]}


@op("Cumsum" + _SIGNATURE, types={"T": NUMBERS, "Tidx": INDICES})
def cumsum_op(node: Node) -> Dims:
    """Running sums along an axis."""
    return _same_dims(node)


cumsum_op.native(_native.cumsum, types={"T": NATIVE})


@cumsum_op.kernel(widen=True)
def _(x: np.ndarray, axis: np.ndarray, *, exclusive: bool, reverse: bool) -> np.ndarray:
    return _accumulate(np.add, x, axis, exclusive, reverse)


@cumsum_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return cumsum_op(dy, node.inputs[1], **_backwards(node))


@op("Cumprod" + _SIGNATURE, types={"T": NUMBERS, "Tidx": INDICES})
def cumprod_op(node: Node) -> Dims:
    """Running products along an axis."""
    return _same_dims(node)


cumprod_op.native(_native.cumprod, types={"T": NATIVE})


@cumprod_op.kernel(widen=True)
def _(x: np.ndarray, axis: np.ndarray, *, exclusive: bool, reverse: bool) -> np.ndarray:
    return _accumulate(np.multiply, x, axis, exclusive, reverse)


@cumprod_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    # Dividing the products by x fails at zeros, so a line's first two zeros each get products
    # that leave them out. At later ones, the first and second derivatives are zero.
    (x, axis), (y,) = node.inputs, node.outputs
    if x.dtype.is_complex:
        x, y = ops.Conj(x), ops.Conj(y)
    is_zero = ops.Equal(x, 0)
    dx = cumsum_op(y * dy, axis, **_backwards(node)) / ops.SelectV2(is_zero, 1, x)
    zeros_so_far = cumsum_op(ops.Cast(is_zero, DstT=int32), axis, reverse=node.attrs["reverse"])
    for number in (1, 2):
        here = is_zero & ops.Equal(zeros_so_far, number)
        others = cumprod_op(ops.SelectV2(here, 1, x), axis, **declared_attrs(node))
        dx = ops.SelectV2(here, cumsum_op(others * dy, axis, **_backwards(node)), dx)
    return dx


@op("CumulativeLogsumexp" + _SIGNATURE, types={"T": FLOATS, "Tidx": INDICES})
def cumulative_logsumexp_op(node: Node) -> Dims:
    """log(cumsum(exp(x))) along an axis, without overflow."""
    return _same_dims(node)


@cumulative_logsumexp_op.kernel(widen=True)
def _(x: np.ndarray, axis: np.ndarray, *, exclusive: bool, reverse: bool) -> np.ndarray:
    return _accumulate(np.logaddexp, x, axis, exclusive, reverse)


@cumulative_logsumexp_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    # dx[i] sums dy[j] * exp(x[i] - y[j]). That stays in range only as a sum of logarithms, so dy
    # is written as a difference of two positive tensors, which keeps it smooth at dy = 0 too.
    (x, axis), (y,) = node.inputs, node.outputs
    reached = y > -np.inf
    size = ops.StopGradient(ops.Abs(dy))
    typical = ops.Max(size, axis, keep_dims=True)
    margin = ops.SelectV2(size > 0, 2 * size, ops.SelectV2(typical > 0, typical, 1))

    def weighted(weights: Tensor) -> Tensor:
        terms = ops.SelectV2(reached, ops.Log(weights) - y, float(x.dtype.min))
        return ops.Exp(x + cumulative_logsumexp_op(terms, axis, **_backwards(node)))

    return weighted(margin + dy) - weighted(margin)


def _samples(draw: Draw) -> Iterator[Sample]:
    for exclusive in (False, True):
        for reverse in (False, True):
            yield Sample(draw(2, 3, 2), 1, exclusive=exclusive, reverse=reverse)
            yield Sample(draw(2, 3), -1, exclusive=exclusive, reverse=reverse)
    yield Sample(draw.array([[2, 0, 3, 1], [0, 2, 0, 0]]), 1)
    yield Sample(draw(1, 2), 0, exclusive=True, gradient=False)
    yield Sample(draw(0, 2), 0)
    yield Sample(draw(2), 1, fails=True)
    yield Sample(draw(), 0, fails=True)


for _op in (cumsum_op, cumprod_op, cumulative_logsumexp_op):
    _op.batching(batch_along_axes)
    _op.samples(_samples)


def cumsum(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Running sums. With `exclusive` each leaves out its own element; `reverse` starts last."""
    return cumsum_op(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumprod(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Running products, with the options of `cumsum`."""
    return cumprod_op(x, axis, exclusive=exclusive, reverse=reverse, name=name)


def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """log(cumsum(exp(x))) without overflow, with the options of `cumsum`."""
    return cumulative_logsumexp_op(x, axis, exclusive=exclusive, reverse=reverse, name=name)
