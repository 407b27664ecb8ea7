"""Reductions over the rows that share an id, in any order. Rows with a negative id are dropped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    INDICES,
    NUMBERS,
    REALS,
    Dims,
    Draw,
    DType,
    Node,
    Op,
    Sample,
    Tensor,
    constant_value,
    convert_to_tensor,
    float32,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
    shape_of,
)
from weirflow_ops._sizes import known_count
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import NATIVE, narrowed, widened


def row_dims(data: Tensor, ids: Tensor) -> Dims:
    """The shape of what each id stands for in the data."""
    if data.dims is None or ids.dims is None:
        return None
    try:
        merge_dims(data.dims[: len(ids.dims)], ids.dims)
    except ValueError:
        raise ValueError(
            f"The data's shape {format_dims(data.dims)} must start with the segment ids' shape "
            f"{format_dims(ids.dims)}."
        ) from None
    return data.dims[len(ids.dims) :]


def _unsorted(kind: str, dtypes: Sequence[DType], combine: np.ufunc, kernel: object) -> Op:
    def shapes(node: Node) -> Dims:
        data, ids, count = node.inputs
        segments, row = known_count(count, "num_segments"), row_dims(data, ids)
        return None if row is None else (segments, *row)

    def reduce(data: np.ndarray, ids: np.ndarray, count: np.ndarray, *, T: DType) -> np.ndarray:
        if ids.size and ids.max() >= count:
            raise ValueError(f"Segment id {ids.max()} is out of range for {count} segments.")
        empty = T.min if kind == "Max" else T.max if kind == "Min" else combine.identity
        result = np.full((int(count), *data.shape[ids.ndim :]), empty, data.dtype)
        with np.errstate(all="ignore"):
            combine.at(result, ids[ids >= 0], data[ids >= 0])
        return result

    shapes.__doc__ = f"The {kind.lower()} of the rows of each segment, whose ids come in any order."
    definition = op(
        f"UnsortedSegment{kind}(data: T, segment_ids: Tindices, num_segments: Tnumsegments)"
        " -> output: T",
        types={"T": dtypes, "Tindices": INDICES, "Tnumsegments": INDICES},
    )(shapes)
    definition.native(kernel, types={"T": NATIVE})
    definition.kernel(widen=True)(reduce)
    definition.batching(_batch)
    definition.samples(_samples)
    return definition


def _batch(node: Node, batched: Sequence[bool]) -> Any:
    """With shared ids, the lanes are one more axis of each row."""
    data, ids, count = node.inputs
    if batched[1] or batched[2] or data.dims is None or ids.dims is None:
        return NotImplemented
    lanes_last = ops.Transpose(data, [*range(1, len(data.dims)), 0])
    rank = len(data.dims) - len(ids.dims) + 1
    result = getattr(ops, node.type)(lanes_last, ids, count)
    return ops.Transpose(result, [rank - 1, *range(rank - 1)])


def _samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(5, 2), [2, 0, 2, -1, 0], 3)
    yield Sample(draw(2, 2), np.array([[1, 0], [1, 1]], np.int64), 2)
    yield Sample(draw(3, 37), [3, 0, 3], np.int64(4), gradient=False)
    yield Sample(draw(2), 0, 1)
    yield Sample(draw(0, 2), np.array([], np.int32), 0)
    yield Sample(draw(2), [0, 2], 2, fails=True)
    yield Sample(draw(2), [0, 1, 1], 2, fails=True)
    yield Sample(draw(2), [0, 1], -1, fails=True)


def _rows_of(segments: Tensor, ids: Tensor) -> Tensor:
    """Each id's segment, or zeros where the id is negative."""
    values = constant_value(ids)
    if values is not None and (values >= 0).all():
        return ops.GatherV2(segments, ids, 0)
    nothing = ops.ZerosLike(ops.Sum(segments[:0], 0, keep_dims=True))
    return ops.GatherV2(ops.ConcatV2([nothing, segments], 0), ops.Maximum(ids, -1) + 1, 0)


def extreme_gradient(node: Node, dy: Tensor) -> Tensor:
    """Ties share the gradient equally."""
    data, ids, count = node.inputs
    wide = widened(dy)
    chosen = ops.Cast(ops.Equal(data, _rows_of(node.outputs[0], ids)), DstT=wide.dtype)
    return narrowed(chosen * _rows_of(wide / ops.Maximum(sum_op(chosen, ids, count), 1), ids), dy)


sum_op = _unsorted("Sum", NUMBERS, np.add, _native.segment_sum)
prod_op = _unsorted("Prod", NUMBERS, np.multiply, _native.segment_prod)
max_op = _unsorted("Max", REALS, np.maximum, _native.segment_max)
min_op = _unsorted("Min", REALS, np.minimum, _native.segment_min)
max_op.gradient(extreme_gradient)
min_op.gradient(extreme_gradient)


@sum_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return _rows_of(dy, node.inputs[1])


@prod_op.gradient
def product_gradient(node: Node, dy: Tensor) -> Tensor:
    # At a zero, the other zeros' product is 1 if there are none, and the one other if there is
    # one. Writing that as a sum keeps the second derivative right.
    data, ids, count = node.inputs
    is_zero = ops.Equal(data, 0)
    nonzero, zeros = ops.SelectV2(is_zero, 1, data), ops.SelectV2(is_zero, data, 0)
    zero_count = _rows_of(sum_op(ops.Cast(is_zero, DstT=int32), ids, count), ids)
    other_zero = _rows_of(sum_op(zeros, ids, count), ids) - zeros
    other_zeros = ops.SelectV2(zero_count > 2, 0, ops.SelectV2(zero_count > 1, other_zero, 1))
    at_zeros = _rows_of(prod_op(nonzero, ids, count), ids) * other_zeros
    others = ops.SelectV2(is_zero, at_zeros, _rows_of(node.outputs[0], ids) / nonzero)
    return _rows_of(dy, ids) * (ops.Conj(others) if dy.dtype.is_complex else others)


def segment_sizes(totals: Tensor, ids: Tensor, count: Any, dtype: DType) -> Tensor:
    """The rows in each segment, but at least 1, shaped to broadcast to the segments' `totals`."""
    ones = ops.Fill(shape_of(ids), np.int64(1))
    sizes = ops.Cast(ops.Maximum(sum_op(ones, ids, count), 1), DstT=dtype)
    if totals.dims is None:
        units = ops.Fill(ops.Reshape(ops.Rank(totals) - 1, [1]), 1)
        rows = shape_of(sizes)
        return ops.Reshape(sizes, ops.ConcatV2([rows, units], 0))
    for axis in range(1, len(totals.dims)):
        sizes = ops.ExpandDims(sizes, axis)
    return sizes


def _scaled_sum(data: Any, ids: Any, count: Any, root: bool, name: str | None) -> Tensor:
    data, ids = convert_to_tensor(data), convert_to_tensor(ids, dtype_hint=int32)
    if data.dtype.is_floating and data.dtype.size == 2:
        wide = _scaled_sum(ops.Cast(data, DstT=float32), ids, count, root, None)
        return ops.Cast(wide, DstT=data.dtype, name=name)
    totals = sum_op(data, ids, count)
    sizes = segment_sizes(totals, ids, count, data.dtype)
    return ops.Identity(totals / (ops.Sqrt(sizes) if root else sizes), name=name)


def unsorted_segment_sum(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Row k is the sum of the rows of `data` whose id is k. Negative ids are dropped."""
    return sum_op(data, segment_ids, num_segments, name=name)


def unsorted_segment_prod(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's product; 1 for an empty one."""
    return prod_op(data, segment_ids, num_segments, name=name)


def unsorted_segment_max(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's maximum; the dtype's lowest finite value for an empty one."""
    return max_op(data, segment_ids, num_segments, name=name)


def unsorted_segment_min(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's minimum; the dtype's highest finite value for an empty one."""
    return min_op(data, segment_ids, num_segments, name=name)


def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's mean; 0 for an empty one."""
    return _scaled_sum(data, segment_ids, num_segments, False, name)


def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """Each segment's sum, divided by the square root of its size."""
    return _scaled_sum(data, segment_ids, num_segments, True, name)
