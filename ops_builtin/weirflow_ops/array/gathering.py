"""Picking slices of a tensor by their indices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    PLAIN,
    Dims,
    Draw,
    IndexedSlices,
    Node,
    PartialGradient,
    Sample,
    Tensor,
    Traits,
    convert_to_tensor,
    format_dims,
    int32,
    merge_dims,
    normalize_axis,
    op,
    ops,
    shape_of,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import (
    cast,
    count_of,
    move_axis,
    prepend,
    shape_as,
    sizes_of,
    sum_into_sources,
    trailing_shape,
    with_lanes,
    with_leading_coordinates,
)
from weirflow_ops.array._coordinates import POLICY, locate, picked_dims
from weirflow_ops.array._static import known_int, zeros_array

_TYPES = {"Tparams": DATA, "Tindices": INDICES}
_PICKS = Traits(rearranges=("params",))


class _ScatteredGradient(PartialGradient):
    """Zero but at some coordinates, where repeats add up."""

    def __init__(self, whole: Tensor, indices: Tensor, values: Tensor, policy: str = "") -> None:
        self._whole, self._indices, self._values, self._policy = whole, indices, values, policy

    def add_to(self, total: Tensor) -> Tensor:
        return ops.TensorScatterAdd(
            total, self._indices, self._values, bad_indices_policy=self._policy
        )

    def to_dense(self) -> Tensor:
        shape = shape_as(self._whole, self._indices.dtype)
        return ops.ScatterNd(self._indices, self._values, shape, bad_indices_policy=self._policy)


def _gathered(table: Dims, indices: Dims, axis: int | None, batch_dims: int) -> Dims:
    if table == ():
        raise ValueError("Cannot gather from a scalar.")
    if table is not None and axis is not None:
        axis = normalize_axis(axis, len(table))
    if table is None or indices is None:
        return None
    batch = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(len(indices), len(table) - 1 if axis is None else axis):
        raise ValueError(
            f"`batch_dims` is {batch_dims}, but must be at most the axis ({axis}) and the rank "
            f"of the indices ({len(indices)})."
        )
    if axis is None:
        return (None,) * (len(table) - 1 + len(indices) - batch)
    try:
        shared = merge_dims(table[:batch], indices[:batch]) or ()
    except ValueError:
        raise ValueError(
            f"Shapes {format_dims(table)} and {format_dims(indices)} must agree in their "
            f"first {batch} axes."
        ) from None
    return (*shared, *table[batch:axis], *indices[batch:], *table[axis + 1 :])


def _take(
    params: np.ndarray, indices: np.ndarray, axis: Any = 0, batch_dims: int = 0
) -> np.ndarray:
    axis = axis if isinstance(axis, int) else axis.item() % params.ndim
    if (wrong := indices[(indices < 0) | (indices >= params.shape[axis])]).size:
        raise IndexError(
            f"Index {wrong[0]} is out of range for axis {axis} of shape {list(params.shape)}."
        )
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    picks = indices.reshape(indices.shape[:batch] + (1,) * (axis - batch) + indices.shape[batch:])
    spread = (..., *[None] * (indices.ndim - batch))
    grid: Any = np.indices(params.shape[:axis], sparse=True)
    leading = [places[spread] for places in grid]
    return params[(*leading, picks, ...)]


def _rows_gradient(table: Tensor, indices: Tensor, dy: Tensor) -> IndexedSlices:
    if indices.dims == ():
        indices, dy = ops.ExpandDims(indices, 0), ops.ExpandDims(dy, 0)
    elif indices.dims is None or len(indices.dims) > 1:
        dy = ops.Reshape(dy, prepend(count_of(indices), trailing_shape(table, 1)))
        indices = ops.Reshape(indices, [-1])
    return IndexedSlices(dy, indices, shape_of(table))


@op(
    "GatherV2(params: Tparams, indices: Tindices, axis: Taxis, *, batch_dims: int = 0)"
    " -> output: Tparams",
    types={**_TYPES, "Taxis": INDICES},
    traits=_PICKS,
)
def gather_v2_op(node: Node) -> Dims:
    """Picks slices along one axis. The first `batch_dims` axes of both inputs go together."""
    table, indices, axis = node.inputs
    return _gathered(table.dims, indices.dims, known_int(axis), node.attrs["batch_dims"])


gather_v2_op.native(_native.gather, types={"Tparams": PLAIN})
gather_v2_op.kernel(lambda x, indices, axis, batch_dims: _take(x, indices, axis, batch_dims))


@gather_v2_op.gradient
def _(node: Node, dy: Tensor) -> Any:
    table, indices, along = node.inputs
    axis, batch = known_int(along), node.attrs["batch_dims"]
    if axis is not None and table.dims is not None:
        axis %= len(table.dims)
    if axis == 0:
        return _rows_gradient(table, indices, dy)
    if axis is None or table.dims is None or indices.dims is None:
        return sum_into_sources(
            dy,
            shape_of(table),
            lambda places: gather_v2_op(places, indices, along, batch_dims=batch),
        )
    batch += len(indices.dims) if batch < 0 else 0
    sizes = sizes_of(indices)
    picks = ops.Reshape(indices, [*sizes[:batch], *[1] * (axis - batch), *sizes[batch:], 1])
    picks = ops.BroadcastTo(picks, [*sizes_of(table)[:axis], *sizes[batch:], 1])
    return _ScatteredGradient(table, with_leading_coordinates(picks, axis), dy)


@gather_v2_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    table, indices, along = node.inputs
    axis, batch = None if batched[2] else known_int(along), node.attrs["batch_dims"]
    if axis is None or table.dims is None or indices.dims is None:
        return NotImplemented
    axis %= len(table.dims) - batched[0]
    batch += len(indices.dims) - batched[1] if batch < 0 else 0
    if batch == 0 and not batched[1]:
        return gather_v2_op(table, indices, axis + 1)
    if batch == 0 and not batched[0]:
        return move_axis(gather_v2_op(table, indices, axis), axis, 0)
    return gather_v2_op(*with_lanes(node, batched, 0, 1), axis + 1, batch_dims=batch + 1)


@gather_v2_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(3, 2), indices, 0) for indices in ([2, 0, 2], 1, [[0], [2]]))
    yield Sample(draw(2, 3), np.array([[2, 2], [0, 1]], np.int64), -1)
    yield Sample(draw(2, 3, 2), 1, 1)
    yield Sample(draw(3, 2), np.zeros(0, np.int32), 0)
    yield Sample(draw(3, 0), [1], 0)
    yield Sample(draw(2, 3), [2, 0], 1, batch_dims=1)
    yield Sample(draw(2, 2, 3, 2), [[2, 1], [0, 0]], 2, batch_dims=-1)
    yield from (Sample(draw(3, 2), indices, 0, fails=True) for indices in ([0, 3], -1))
    yield Sample(draw(3, 2), [0], 2, fails=True)
    yield Sample(draw(3, 2), [0, 0], 1, batch_dims=1, fails=True)
    yield Sample(draw(3, 2), [0, 0, 0], 0, batch_dims=1, fails=True)


@op(
    "Gather(params: Tparams, indices: Tindices, *, validate_indices: bool = True)"
    " -> output: Tparams",
    types=_TYPES,
    traits=_PICKS,
)
def gather_op(node: Node) -> Dims:
    """Picks slices along the first axis. The indices are always checked."""
    return _gathered(node.inputs[0].dims, node.inputs[1].dims, 0, 0)


gather_op.native(_native.gather, types={"Tparams": PLAIN})
gather_op.kernel(lambda params, indices: _take(params, indices))
gather_op.composite(lambda node: gather_v2_op(*node.inputs, 0))
gather_op.gradient(lambda node, dy: _rows_gradient(node.inputs[0], node.inputs[1], dy))


@gather_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(3, 2), indices) for indices in ([2, 0, 2], 1, [[0], [2]]))
    yield Sample(draw(3), [3], fails=True)
    yield Sample(draw(), 0, fails=True)


@op(
    f"GatherNd(params: Tparams, indices: Tindices, *, {POLICY}) -> output: Tparams",
    types=_TYPES,
    traits=_PICKS,
)
def gather_nd_op(node: Node) -> Dims:
    """Picks the slices whose coordinates lie along the last axis of `indices`."""
    return picked_dims(node.inputs[0].dims, node.inputs[1].dims)


gather_nd_op.native(_native.gather_nd, types={"Tparams": PLAIN})


@gather_nd_op.kernel
def _(params: np.ndarray, indices: np.ndarray, bad_indices_policy: str) -> np.ndarray:
    is_valid, key = locate(params.shape, indices, bad_indices_policy)
    picked = zeros_array(indices.shape[:-1] + params.shape[indices.shape[-1] :], params.dtype)
    picked[is_valid] = params[None][key]
    return picked


@gather_nd_op.gradient
def _(node: Node, dy: Tensor) -> PartialGradient:
    table, indices = node.inputs
    return _ScatteredGradient(table, indices, dy, node.attrs["bad_indices_policy"])


@gather_nd_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if node.inputs[1].dims is None:
        return NotImplemented
    indices = with_leading_coordinates(with_lanes(node, batched, 1)[0], int(batched[0]))
    return gather_nd_op(
        node.inputs[0], indices, bad_indices_policy=node.attrs["bad_indices_policy"]
    )


@gather_nd_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for indices in [[1, 2], [0, 0], [1, 2]], [[[1]], [[0]]], [1], [1, 2]:
        yield Sample(draw(2, 3), indices)
    yield from (Sample(draw(2, 3), np.zeros(dims, np.int64)) for dims in [(0, 1), (2, 0)])
    yield Sample(draw(2, 3), [[2], [1]], bad_indices_policy="IGNORE")
    yield from (Sample(draw(2, 3), at, fails=True) for at in ([[2]], [0, -1], [0, 0, 0], 0))


def _as_indices(indices: Any) -> Tensor:
    indices = convert_to_tensor(indices, dtype_hint=int32)
    is_narrow = indices.dtype.is_integer and indices.dtype.size < 4
    return cast(indices, int32) if is_narrow else indices


def gather(
    params: Any,
    indices: Any,
    validate_indices: bool | None = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """Picks slices along one axis, by default the first after the batch axes.

    The first `batch_dims` axes of both inputs go together. Indices are always checked.
    """
    axis = batch_dims if axis is None else axis
    return gather_v2_op(params, _as_indices(indices), axis, batch_dims=batch_dims, name=name)


def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """Picks the slices whose coordinates lie along the last axis of `indices`.

    The first `batch_dims` axes of both inputs go together. Coordinates out of range are an error,
    or with `bad_indices_policy="IGNORE"` give zeros.
    """
    indices = _as_indices(indices)
    if batch_dims:
        params = convert_to_tensor(params)
        if not 0 < batch_dims < len(sizes_of(indices)):
            raise ValueError(
                f"`batch_dims` is {batch_dims}, but must be below the rank of the indices, "
                f"which have shape {format_dims(indices.dims)}."
            )
        _gathered(params.dims, indices.dims, batch_dims, batch_dims)  # Compares the batch axes.
        indices = with_leading_coordinates(indices, batch_dims)
    return gather_nd_op(params, indices, bad_indices_policy=bad_indices_policy, name=name)
