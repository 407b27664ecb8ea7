"""Where values stand among others."""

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
    convert_together,
    dims_of_rank,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
    shape_of,
    string,
)
from weirflow_ops.reductions import _native
from weirflow_ops.reductions.axes import NATIVE

_BOUND = "(sorted_inputs: T, values: T, *, out_type: type = int32) -> output: out_type"


def _shared_rows(matrix: Tensor, other: Tensor, rank: int, what: str) -> int | None:
    rows, others = dims_of_rank(matrix.dims, 2)[0], dims_of_rank(other.dims, rank, what)[0]
    if None not in (rows, others) and rows != others:
        shapes = f"{format_dims(other.dims)} against {format_dims(matrix.dims)}"
        raise ValueError(f"{what} have the wrong number of rows: {shapes}.")
    return others if rows is None else rows


def _bound_dims(node: Node) -> Dims:
    sequences, values = node.inputs
    return merge_dims((_shared_rows(sequences, values, 2, "The values"), None), values.dims)


@op("LowerBound" + _BOUND, types={"T": REALS, "out_type": INDICES})
def lower_bound_op(node: Node) -> Dims:
    """For each value, how many elements of its sorted row are smaller."""
    return _bound_dims(node)


@op("UpperBound" + _BOUND, types={"T": REALS, "out_type": INDICES})
def upper_bound_op(node: Node) -> Dims:
    """For each value, how many elements of its sorted row are no larger."""
    return _bound_dims(node)


def _search(sequences: np.ndarray, values: np.ndarray, side: Any, dtype: DType) -> np.ndarray:
    found = [np.searchsorted(*row, side) for row in zip(sequences, values, strict=True)]
    return np.array(found, dtype.as_numpy_dtype).reshape(values.shape)


@lower_bound_op.kernel(widen=True)
def _(sequences: np.ndarray, values: np.ndarray, *, out_type: DType) -> np.ndarray:
    return _search(sequences, values, "left", out_type)


@upper_bound_op.kernel(widen=True)
def _(sequences: np.ndarray, values: np.ndarray, *, out_type: DType) -> np.ndarray:
    return _search(sequences, values, "right", out_type)


def _bound_samples(draw: Draw) -> Iterator[Sample]:
    for length in (0, 1, 2, 7):
        yield Sample(np.sort(draw(2, length)), draw(2, 5))
    yield Sample(draw.array([[1, 2, 2, 5]]), draw.array([[0, 2, 5, 6]]), out_type="int64")
    yield Sample(draw(2, 1), draw(3, 1), fails=True)
    yield Sample(draw(1), draw(1), fails=True)


for _op, _kernel in ((lower_bound_op, _native.lower_bound), (upper_bound_op, _native.upper_bound)):
    _op.native(_kernel, types={"T": NATIVE})
    _op.no_gradient()
    _op.samples(_bound_samples)


@op("InTopKV2(predictions: float32, targets: T, k: T) -> precision: bool", types={"T": INDICES})
def in_top_k_op(node: Node) -> Dims:
    """Whether fewer than k of a row's predictions exceed its target's. False for a row that is
    not all finite, or a target out of range."""
    predictions, targets, k = node.inputs
    dims_of_rank(k.dims, 0, "k")
    return (_shared_rows(predictions, targets, 1, "The targets"),)


in_top_k_op.no_gradient()


@in_top_k_op.kernel
def _(predictions: np.ndarray, targets: np.ndarray, k: np.ndarray) -> np.ndarray:
    found = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    rows = predictions[found]
    found[found] = (rows > np.take_along_axis(rows, targets[found, None], 1)).sum(1) < k
    return found


@in_top_k_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    scores = np.array([[1, 3, 2], [2, 2, 2], [1, np.nan, 0], [0, 1, 2]], np.float32)
    for k in (0, 1, 2):
        yield Sample(scores, draw.array([2, 1, 0, 3]), draw.array(k))
    yield Sample(scores[:0], draw.array([]), draw.array(1))
    yield Sample(scores, draw.array([0]), draw.array(1), fails=True)


@op("InTopK(predictions: float32, targets: T, *, k: int) -> precision: bool", types={"T": INDICES})
def in_top_k_v1_op(node: Node) -> Dims:
    """InTopKV2 with a fixed k."""
    return (_shared_rows(node.inputs[0], node.inputs[1], 1, "The targets"),)


in_top_k_v1_op.composite(lambda node: in_top_k_op(*node.inputs, node.attrs["k"]))
in_top_k_v1_op.no_gradient()


@in_top_k_v1_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(np.array([[1, 3, 2], [3, 2, 1]], np.float32), draw.array([2, 2]), k=2)


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each row's target is among its k highest predictions. Ties count as among them."""
    return in_top_k_op(predictions, targets, k, name=name)


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in the sorted last axis: before its equals, or after ("right")."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', but is {side!r}.")
    sequences, values = convert_together(sorted_sequence, values)
    if () in (sequences.dims, values.dims):
        raise ValueError("The sequences and the values each need at least one axis.")
    if sequences.dims and values.dims and len(sequences.dims) == len(values.dims):
        merge_dims(sequences.dims[:-1], values.dims[:-1])
    search = lower_bound_op if side == "left" else upper_bound_op
    found = search(_as_matrix(sequences), _as_matrix(values), out_type=out_type)
    return ops.Reshape(found, shape_of(values), name=name)


def _as_matrix(x: Tensor) -> Tensor:
    if x.dims is not None and len(x.dims) <= 2:
        return x if len(x.dims) == 2 else ops.ExpandDims(x, 0)
    sizes = shape_of(x)
    return ops.Reshape(x, ops.Pack([ops.Prod(sizes[:-1], 0), sizes[-1]]))


@op(
    "ListDiff(x: T, y: T, *, out_idx: type = int32) -> out: T, idx: out_idx",
    types={"T": (*REALS, string), "out_idx": INDICES},
)
def list_diff_op(node: Node) -> list[Dims]:
    """The values of a vector that are not in another, in order, and their indices."""
    for tensor, name in zip(node.inputs, "xy", strict=True):
        dims_of_rank(tensor.dims, 1, f"`{name}`")
    return [(None,), (None,)]


@list_diff_op.kernel(widen=True)
def _(x: np.ndarray, y: np.ndarray, *, out_idx: DType) -> tuple[np.ndarray, np.ndarray]:
    kept = np.flatnonzero(np.isin(x, y, invert=True))
    return x[kept], kept.astype(out_idx.as_numpy_dtype)


list_diff_op.no_gradient()


@list_diff_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    x = draw(5)
    yield Sample(x, x[[3, 1]])
    yield Sample(x, draw(0))
    yield Sample(draw(2, 2), x, fails=True)


def setdiff1d(x: Any, y: Any, index_dtype: Any = int32, name: str | None = None) -> Any:
    """The values `out` of x that are not in y, and their indices `idx`."""
    return list_diff_op(x, y, out_idx=index_dtype, name=name)
