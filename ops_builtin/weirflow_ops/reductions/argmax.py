"""The positions of extremes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    REALS,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    bool_,
    format_dims,
    int16,
    int32,
    int64,
    op,
    uint16,
)
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import NATIVE, batch_along_axes, known_axis

_SIGNATURE = "(input: T, dimension: Tidx, *, output_type: type = int64) -> output: output_type"
_TYPES = {"T": (*REALS, bool_), "Tidx": INDICES, "output_type": (int64, int32, int16, uint16)}


def _without_axis(node: Node) -> Dims:
    x, given = node.inputs
    axis = known_axis(x, given)
    if x.dims is None:
        return None
    if axis is None:
        return (None,) * (len(x.dims) - 1)
    length, shape, dtype = x.dims[axis], format_dims(x.dims), node.attrs["output_type"]
    if length == 0:
        raise ValueError(f"Axis {axis} of shape {shape} is empty, so it has no extreme.")
    if length is not None and length - 1 > dtype.max:
        raise ValueError(f"Positions in shape {shape} do not fit in {dtype.name}. Use int64.")
    return x.dims[:axis] + x.dims[axis + 1 :]


@op("ArgMax" + _SIGNATURE, types=_TYPES)
def arg_max_op(node: Node) -> Dims:
    """The first position of the largest element along an axis. NaNs are passed over."""
    return _without_axis(node)


@op("ArgMin" + _SIGNATURE, types=_TYPES)
def arg_min_op(node: Node) -> Dims:
    """The first position of the smallest element along an axis. NaNs are passed over."""
    return _without_axis(node)


def _position(extreme: np.ufunc, x: np.ndarray, axis: int, dtype: DType) -> Any:
    found = x == extreme.reduce(x, axis, keepdims=True)
    return np.argmax(found, axis).astype(dtype.as_numpy_dtype)


@arg_max_op.kernel(widen=True)
def _(x: np.ndarray, axis: np.ndarray, *, output_type: DType) -> Any:
    return _position(np.fmax, x, int(axis), output_type)


@arg_min_op.kernel(widen=True)
def _(x: np.ndarray, axis: np.ndarray, *, output_type: DType) -> Any:
    return _position(np.fmin, x, int(axis), output_type)


def _samples(draw: Draw) -> Iterator[Sample]:
    for axis in (0, 1, -1):
        yield Sample(draw(2, 3, 4), axis)
    yield Sample(draw(3, 300), 1, output_type=int32)
    yield Sample(draw(0, 3), 1)
    if draw.dtype.is_floating:
        yield Sample(draw.array([[np.nan, 1, 3, 0] * 20, [np.nan] * 80]), 1)
    yield Sample(draw(0, 3), 0, fails=True)
    yield Sample(draw(3), 1, fails=True)
    yield Sample(draw(), 0, fails=True)


for _op, _kernel in ((arg_max_op, _native.arg_max), (arg_min_op, _native.arg_min)):
    _op.native(_kernel, types={"T": (*NATIVE, bool_), "output_type": INDICES})
    _op.no_gradient()
    _op.batching(batch_along_axes)
    _op.samples(_samples)


def argmax(
    input: Any, axis: Any = None, output_type: Any = int64, name: str | None = None
) -> Tensor:
    """The first position of the largest element along `axis` (0 if None)."""
    return arg_max_op(input, 0 if axis is None else axis, output_type=output_type, name=name)


def argmin(
    input: Any, axis: Any = None, output_type: Any = int64, name: str | None = None
) -> Tensor:
    """The first position of the smallest element along `axis` (0 if None)."""
    return arg_min_op(input, 0 if axis is None else axis, output_type=output_type, name=name)
