"""Distinct values, and how often each occurs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    as_dtype,
    constant_value,
    control_dependencies,
    convert_to_tensor,
    dims_of_rank,
    element_count,
    float64,
    format_dims,
    int32,
    int64,
    merge_dims,
    op,
    ops,
    shape_of,
)
from weirflow_ops._sizes import known_count

_UNIQUE = "(x: T, *, out_idx: type = int32) -> y: T, idx: out_idx"


@op("Unique" + _UNIQUE, types={"T": DATA, "out_idx": INDICES})
def unique_op(node: Node) -> list[Dims]:
    """A vector's distinct values as they first appear, and each element's place among them."""
    return [(None,), dims_of_rank(node.inputs[0].dims, 1)]


@op(f"UniqueWithCounts{_UNIQUE}, count: out_idx", types={"T": DATA, "out_idx": INDICES})
def unique_with_counts_op(node: Node) -> list[Dims]:
    """Unique, and how often each value occurs."""
    return [(None,), dims_of_rank(node.inputs[0].dims, 1), (None,)]


@unique_with_counts_op.kernel(widen=True)
def _distinct(x: np.ndarray, *, out_idx: DType) -> tuple[np.ndarray, ...]:
    _, firsts, places, counts = np.unique(x, True, True, True, equal_nan=False)
    order = np.argsort(firsts)
    indices = (np.argsort(order)[places], counts[order])
    return x[firsts[order]], *(array.astype(out_idx.as_numpy_dtype) for array in indices)


@unique_op.kernel(widen=True)
def _(x: np.ndarray, *, out_idx: DType) -> tuple[np.ndarray, ...]:
    return _distinct(x, out_idx=out_idx)[:2]


def _unique_gradient(node: Node, dy: Tensor, *_: Any) -> Tensor:
    """Each value's gradient goes to its first appearance."""
    length = ops.Size(node.inputs[0])
    firsts = ops.UnsortedSegmentMin(ops.Range(0, length, 1), node.outputs[1], ops.Size(dy))
    return ops.UnsortedSegmentSum(dy, firsts, length)


def _unique_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3)[[2, 0, 2, 1, 0]], gradient=False)
    yield Sample(draw(3), out_idx=int64)
    yield Sample(draw(0))
    yield Sample(draw(2, 2), fails=True)


for _op in (unique_op, unique_with_counts_op):
    _op.gradient(_unique_gradient)
    _op.samples(_unique_samples)


def _bin_count(node: Node) -> int | None:
    values, size, weights = node.inputs
    if element_count(weights.dims) and values.dims is not None:
        try:
            merge_dims(values.dims, weights.dims)
        except ValueError:
            shapes = f"{format_dims(weights.dims)} against {format_dims(values.dims)}"
            raise ValueError(f"There must be one weight for each value: {shapes}.") from None
    return known_count(size, "The number of bins")


def _count(values: np.ndarray, size: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if values.size and values.min() < 0:
        raise ValueError(f"Cannot count the negative value {values.min()}.")
    bins = np.zeros(int(size), weights.dtype)
    counted = values < size
    if weights.size:
        np.add.at(bins, values[counted], weights[counted])
    else:
        bins[:] = np.bincount(values[counted], minlength=bins.size)
    return bins


def _weights_gradient(node: Node, dy: Tensor) -> tuple[Any, ...]:
    values, size, weights = node.inputs
    if element_count(weights.dims) == 0 or node.attrs.get("binary_output"):
        return None, None, None
    beyond = ops.ZerosLike(ops.Sum(dy[..., :0], -1, keep_dims=True))
    rows = 0 if dy.dims is None else len(dy.dims) - 1
    padded = ops.ConcatV2([dy, beyond], -1)
    found = ops.GatherV2(padded, ops.Minimum(values, size), rows, batch_dims=rows)
    if element_count(weights.dims) is None:  # There may turn out to be no weights.
        found = ops.Reshape(ops.Reshape(found, [-1])[: ops.Size(weights)], shape_of(weights))
    return None, None, found


@op("Bincount(arr: int32, size: int32, weights: T) -> bins: T", types={"T": NUMBERS})
def bincount_op(node: Node) -> Dims:
    """How often each number below `size` occurs; or the sum of its weights, if there are any."""
    return (_bin_count(node),)


bincount_op.kernel(widen=True)(_count)
bincount_op.gradient(_weights_gradient)


@bincount_op.samples
def _bincount_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample([1, 1, 4, 0], 3, draw(4))
    yield Sample([[1, 1], [2, 0]], 3, draw(2, 2))
    yield Sample([1, 1, 4, 0], 6, draw(0))
    yield Sample(np.array([], np.int32), 0, draw(0))
    yield Sample([-1], 2, draw(1), fails=True)
    yield Sample([1, 0], 2, draw(3), fails=True)


@op(
    "DenseBincount(input: Tidx, size: Tidx, weights: T, *, binary_output: bool = False)"
    " -> output: T",
    types={"T": NUMBERS, "Tidx": INDICES},
)
def dense_bincount_op(node: Node) -> Dims:
    """Bincount for a vector, or for each row of a matrix. `binary_output` counts up to 1."""
    dims, bins = node.inputs[0].dims, _bin_count(node)
    if dims is not None and len(dims) > 2:
        raise ValueError(f"The values must be a vector or a matrix, not {format_dims(dims)}.")
    return None if dims is None else (*dims[:-1], bins)


dense_bincount_op.gradient(_weights_gradient)


@dense_bincount_op.kernel(widen=True)
def _(values: np.ndarray, size: np.ndarray, weights: np.ndarray, *, binary_output: bool) -> Any:
    bins = np.empty((*values.shape[:-1], int(size)), weights.dtype)
    for row in np.ndindex(values.shape[:-1]):
        if binary_output:
            bins[row] = _count(values[row], size, np.array([], np.int64)) > 0
        else:
            bins[row] = _count(values[row], size, weights[row] if weights.size else weights)
    return bins


@dense_bincount_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _bincount_samples(draw)
    yield Sample(np.array([[1, 1], [2, 0]], np.int64), np.int64(3), draw(0), binary_output=True)


def unique(x: Any, out_idx: Any = int32, name: str | None = None) -> Any:
    """A vector's distinct values `y`, as they first appear, and `idx` such that x is y[idx]."""
    return unique_op(x, out_idx=out_idx, name=name)


def unique_with_counts(x: Any, out_idx: Any = int32, name: str | None = None) -> Any:
    """`unique`, with the `count` of each value."""
    return unique_with_counts_op(x, out_idx=out_idx, name=name)


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often 0, 1, 2, ... occur, or the sums of their weights; in each row if `axis` is -1."""
    if weights is not None and binary_output:
        raise ValueError("Give weights or binary_output, but not both.")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be None, 0 or -1, but is {axis}.")
    values = convert_to_tensor(arr, dtype_hint=int32)
    if not values.dtype.is_integer:
        raise TypeError(f"bincount counts integers, not {values.dtype.name}. Cast them first.")
    values = ops.Cast(values, DstT=int64)
    flat = ops.Reshape(values, [-1])
    if weights is None:
        weights = np.zeros(0, as_dtype(dtype).as_numpy_dtype)
    else:
        weights = convert_to_tensor(weights)
        merge_dims(weights.dims, values.dims)
        weights = ops.Reshape(weights, shape_of(values if axis == -1 else flat))
    size = ops.Maximum(ops.Max(flat, 0), -1) + 1
    if minlength is not None:
        size = ops.Maximum(size, ops.Cast(minlength, DstT=int64))
    if maxlength is not None:
        size = ops.Minimum(size, ops.Cast(maxlength, DstT=int64))
        if minlength is not None and (known := constant_value(maxlength)) is not None:
            size = np.int64(known) if constant_value(minlength) == known else size
    counted = values if axis == -1 else flat
    return dense_bincount_op(counted, size, weights, binary_output=binary_output, name=name)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = int32,
    name: str | None = None,
) -> Tensor:
    """Element [i, j] counts the examples with label i and prediction j, or sums their weights."""
    pair = [ops.Reshape(ops.Cast(x, DstT=int64), [-1]) for x in (labels, predictions)]
    cells = ops.Pack(pair, axis=1)
    if num_classes is None:
        classes = ops.Maximum(ops.Max(cells, [0, 1]), -1) + 1
    else:
        classes = convert_to_tensor(num_classes, dtype_hint=int64)
        classes = classes if classes.dtype is int64 else ops.Cast(classes, DstT=int64)
    weights = ops.OnesLike(pair[0]) if weights is None else ops.Reshape(weights, [-1])
    return ops.ScatterNd(cells, ops.Cast(weights, DstT=dtype), ops.Pack([classes] * 2), name=name)


def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = int32, name: str | None = None
) -> Tensor:
    """Each value's bin, of `nbins` equal ones over `value_range`. Outliers go to the end bins."""
    values = convert_to_tensor(values)
    limits = convert_to_tensor(value_range, dtype_hint=values.dtype)
    low, high = ops.Unpack(ops.Cast(limits, DstT=float64), num=2)
    count = ops.Cast(nbins, DstT=float64)
    valid = (low < high) & (count > 0)
    check = ops.Assert(valid, ["value_range must rise, and nbins be positive:", limits, nbins])
    with control_dependencies([check]):
        bins = ops.Floor((ops.Cast(values, DstT=float64) - low) * count / (high - low))
    return ops.Cast(ops.Minimum(ops.Maximum(bins, 0), count - 1), DstT=dtype, name=name)


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = int32, name: str | None = None
) -> Tensor:
    """How many values fall in each of the `histogram_fixed_width_bins`."""
    bins = histogram_fixed_width_bins(values, value_range, nbins)
    return bincount_op(bins, nbins, np.zeros(0, as_dtype(dtype).as_numpy_dtype), name=name)
