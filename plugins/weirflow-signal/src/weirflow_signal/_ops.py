"""LinearFilter, and the op that its gradient needs. Each one's gradient is made of the two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    constant,
    convert_to_tensor,
    convert_together,
    float32,
    float64,
    format_dims,
    merge_dims,
    normalize_axis,
    op,
    ops,
    shape_of,
    sum_to_shape,
)

from weirflow_signal import _native

_TYPES = {"T": (float32, float64)}


@op("LinearFilter(b: T, a: T, x: T, *, reverse: bool = False) -> y: T", types=_TYPES)
def filter_op(node: Node) -> Dims:
    """An IIR filter along the last axis: from the end, if `reverse`."""
    b, a, x = node.inputs
    if x.dims == ():
        raise ValueError("x must have at least one axis.")
    for dims in (b.dims, a.dims):
        if dims is not None and (not dims or dims[-1] == 0):
            raise ValueError(f"Coefficients cannot have the shape {format_dims(dims)}.")
        if dims is not None and len(dims) > 1:
            merge_dims((*dims[:-1], None), x.dims)
    return x.dims


filter_op.native(_native.linear_filter)


@filter_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    """With convolutions as matrices, A y = B x. Their transposes run the other way."""
    (b, a, x), (y,), reverse = node.inputs, node.outputs, node.attrs["reverse"]
    one = constant([1], dy.dtype)
    w = filter_op(one, a, dy, reverse=not reverse)
    return [
        sum_to_shape(products_op(w, x, b, reverse=reverse), b) if node.needs(0) else None,
        -sum_to_shape(products_op(w, y, a, reverse=reverse), a) if node.needs(1) else None,
        filter_op(b, one, w, reverse=not reverse) if node.needs(2) else None,
    ]


@filter_op.batching
def _(node: Node, batched: Sequence[bool]) -> Any:
    b, a, _ = node.inputs
    if batched[0] or batched[1] or b.ndim != 1 or a.ndim != 1:
        return NotImplemented
    return filter_op(*node.inputs, reverse=node.attrs["reverse"])


@filter_op.reference
def _(b: np.ndarray, a: np.ndarray, x: np.ndarray, reverse: bool) -> np.ndarray:
    step = -1 if reverse else 1
    x, y = x[..., ::step].astype(np.float64), np.zeros(x.shape)
    for t in range(x.shape[-1]):
        fed = sum(b[..., k] * x[..., t - k] for k in range(min(t + 1, b.shape[-1])))
        back = sum(a[..., k] * y[..., t - k] for k in range(1, min(t + 1, a.shape[-1])))
        y[..., t] = (fed - back) / a[..., 0]
    return y[..., ::step]


@filter_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    def stable(*shape: int) -> np.ndarray:
        return draw(*shape, low=-0.2, high=0.2) + draw.array(2 * np.eye(1, shape[-1])[0])

    yield Sample(draw(3), stable(3), draw(5, 12))
    yield Sample(draw(2, 3, 2), stable(2, 3, 4), draw(2, 3, 6), reverse=True)
    yield Sample(draw(12), stable(5, 10), draw(5, 7))
    yield Sample(draw(1), stable(1), draw(4))
    yield Sample(draw(2), stable(2), draw(0, 3))
    yield Sample(draw(2), stable(2), draw(3, 0))
    yield Sample(draw(2), draw.array([0, 1]), draw(4), fails=True)
    yield Sample(draw(0), stable(2), draw(4), fails=True)
    yield Sample(draw(2, 2), stable(2), draw(3, 4), fails=True)
    yield Sample(draw(2), stable(2), draw(), fails=True)


@op(
    "LaggedProducts(w: T, x: T, taps: T, *, reverse: bool = False) -> sums: T",
    types=_TYPES,
    traits=Traits(shape_only=("taps",), total=True),
)
def products_op(node: Node) -> Dims:
    """For each lag k below the last size of `taps`, the sum over t of w[t] x[t - k]."""
    w, x, taps = node.inputs
    dims = merge_dims(w.dims, x.dims)
    if dims == () or taps.dims == ():
        raise ValueError("The inputs must have at least one axis.")
    return None if dims is None else (*dims[:-1], taps.dims[-1] if taps.dims else None)


@products_op.kernel
def _(w: np.ndarray, x: np.ndarray, taps: np.ndarray, reverse: bool) -> np.ndarray:
    late, early = (x, w) if reverse else (w, x)
    length, sums = x.shape[-1], np.zeros((*x.shape[:-1], taps.shape[-1]), x.dtype)
    for lag in range(min(length, taps.shape[-1])):
        sums[..., lag] = np.vecdot(late[..., lag:], early[..., : length - lag])
    return sums


@products_op.gradient
def _(node: Node, d: Tensor) -> list[Tensor]:
    (w, x, _), reverse, one = node.inputs, node.attrs["reverse"], constant([1], d.dtype)
    return [filter_op(d, one, x, reverse=reverse), filter_op(d, one, w, reverse=not reverse)]


@products_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 6), draw(2, 6), draw(3))
    yield Sample(draw(2), draw(2), draw(4), reverse=True)
    yield Sample(draw(2), draw(3), draw(1), fails=True)


def lfilter(b: Any, a: Any, x: Any, axis: int, zi: Any) -> Any:
    """See `weirflow_signal.lfilter`."""
    if not isinstance(x, Tensor):
        x = convert_to_tensor(x) if isinstance(x, np.ndarray) else convert_together(b, a, x)[2]
        x = ops.Cast(x, DstT=float32) if x.dtype.is_integer else x
    if axis == -1 and zi is None:
        return filter_op(b, a, x)
    b, a = convert_to_tensor(b, x.dtype), convert_to_tensor(a, x.dtype)
    if axis == -1:
        return _resume(b, a, x, convert_to_tensor(zi, x.dtype))
    if x.dims is None:
        raise ValueError("The rank of x must be known, unless axis is -1. Use set_shape.")
    axis = normalize_axis(axis, len(x.dims))
    order = [*(i for i in range(len(x.dims)) if i != axis), axis]
    x, back = ops.Transpose(x, order), np.argsort(order)
    if zi is None:
        return ops.Transpose(filter_op(b, a, x), back)
    y, state = _resume(b, a, x, ops.Transpose(convert_to_tensor(zi, x.dtype), order))
    return ops.Transpose(y, back), ops.Transpose(state, back)


def _resume(b: Tensor, a: Tensor, x: Tensor, zi: Tensor) -> tuple[Tensor, Tensor]:
    """The state is what past samples have yet to add to the coming outputs."""
    length, one, lead = shape_of(x)[-1], constant([1], x.dtype), a[..., :1]
    order = ops.Maximum(shape_of(b)[-1], shape_of(a)[-1]) - 1
    silence = ops.Fill(ops.ConcatV2([shape_of(x)[:-1], [order]], 0), constant(0, x.dtype))
    pending = ops.ConcatV2([ops.BroadcastTo(zi, shape_of(silence)), ops.ZerosLike(x)], -1)
    y = filter_op(b, a, x) + filter_op(lead, a, pending[..., :length])

    def echo(taps: Tensor, signal: Tensor) -> Tensor:
        last = ops.ConcatV2([silence, signal], -1)[..., length:]
        return filter_op(taps, one, ops.ConcatV2([last, silence], -1))[..., order:]

    return y, (echo(b, x) - echo(a, y)) / lead + pending[..., length:]
