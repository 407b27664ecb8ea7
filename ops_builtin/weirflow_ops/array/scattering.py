"""Writing slices into a tensor at given coordinates.

The TensorScatter ops work in place when nothing else holds their input.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    PLAIN,
    REALS,
    Dims,
    Draw,
    DType,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    float32,
    float64,
    format_dims,
    int32,
    merge_dims,
    op,
    ops,
    zeros_like,
)
from weirflow_ops._sizes import narrowed
from weirflow_ops.array import _native
from weirflow_ops.array._building import (
    cast,
    lane_count,
    prepend,
    with_lanes,
    with_leading_coordinates,
)
from weirflow_ops.array._coordinates import POLICY, locate, picked_dims
from weirflow_ops.array._static import known_shape

_NATIVE = (float32, float64, *INDICES)


def _check_updates(table: Dims, indices: Tensor, updates: Tensor) -> Dims:
    needed = picked_dims(table, indices.dims)
    try:
        merge_dims(needed, updates.dims)
    except ValueError:
        raise ValueError(
            f"Indices of shape {format_dims(indices.dims)} into shape {format_dims(table)} need "
            f"updates of shape {format_dims(needed)}, not {format_dims(updates.dims)}."
        ) from None
    return table


def _scatter(
    table: np.ndarray, indices: np.ndarray, updates: np.ndarray, policy: str, combine: Any
) -> np.ndarray:
    """Changes `table`, and returns it. `combine(table, key, values)` does the writing."""
    is_valid, key = locate(table.shape, indices, policy)
    combine(table[None], key, updates[is_valid])
    return table


def _divide_at(table: np.ndarray, key: Any, divisors: np.ndarray) -> None:
    if table.dtype.kind not in "iu":
        np.divide.at(table, key, divisors)
    elif not divisors.all():
        raise ValueError("Integer division by zero.")
    else:
        for *place, divisor in zip(*key, divisors, strict=True):
            dividend = table[tuple(place)]
            table[tuple(place)] = (dividend - np.fmod(dividend, divisor)) // divisor


def _picked(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return ops.GatherNd(x, indices, bad_indices_policy=node.attrs["bad_indices_policy"])


def _scatters(draw: Draw) -> Iterator[tuple[tuple[int, ...], Any, np.ndarray, dict[str, Any]]]:
    """The table's shape, the indices, the updates, and the rest of a sample."""

    def updates(*dims: int) -> np.ndarray:
        return draw(*dims, low=0.5, high=1.5)

    yield (3, 2), [[2], [0]], updates(2, 2), {}
    yield (2, 2), np.array([[[1, 0]], [[0, 1]]], np.int64), updates(2, 1), {}
    yield (2, 3), [1, 2], updates(), {}
    yield (2,), np.zeros((0, 1), np.int32), updates(0), {}
    yield (2,), np.zeros((1, 0), np.int32), updates(1, 2), {}
    yield (3,), [[3], [1]], updates(2), {"bad_indices_policy": "IGNORE"}
    yield (3,), [[1], [2], [1]], updates(3), {}
    for indices in [[3]], [[-1]], [[0], [1]], [[0, 0]]:
        yield (3,), indices, updates(1), {"fails": True}


@op(
    f"ScatterNd(indices: Tindices, updates: T, shape: Tindices, *, {POLICY}) -> output: T",
    types={"T": PLAIN, "Tindices": INDICES},
)
def scatter_nd_op(node: Node) -> Dims:
    """Zeros of the given shape, with the updates added at their coordinates."""
    indices, updates, shape = node.inputs
    return _check_updates(known_shape(shape), indices, updates)


scatter_nd_op.native(_native.scatter_nd, types={"T": _NATIVE})
scatter_nd_op.gradient(lambda node, dy: (None, _picked(node, dy, node.inputs[0])))


@scatter_nd_op.kernel
def _(
    indices: np.ndarray, updates: np.ndarray, shape: np.ndarray, bad_indices_policy: str
) -> np.ndarray:
    return _scatter(np.zeros(shape, updates.dtype), indices, updates, bad_indices_policy, np.add.at)


@scatter_nd_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if batched[2] or node.inputs[0].dims is None:
        return NotImplemented
    indices, updates = with_lanes(node, batched, 0, 1)
    return scatter_nd_op(
        with_leading_coordinates(indices, 1),
        updates,
        prepend(lane_count(node, batched), node.inputs[2]),
        bad_indices_policy=node.attrs["bad_indices_policy"],
    )


@scatter_nd_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for dims, indices, updates, rest in _scatters(draw):
        yield Sample(indices, updates, list(dims), **rest)


def _again(node: Node, tensor: Tensor, indices: Tensor, updates: Tensor, kind: str = "") -> Tensor:
    """The node's own op, or another kind of TensorScatter, on other inputs."""
    scatter = getattr(ops, kind or node.type)
    return scatter(tensor, indices, updates, bad_indices_policy=node.attrs["bad_indices_policy"])


def _batch_tensor_scatter(node: Node, batched: Sequence[bool]) -> Tensor:
    if node.inputs[1].dims is None:
        return NotImplemented
    tensor, indices, updates = with_lanes(node, batched, 0, 1, 2)
    return _again(node, tensor, with_leading_coordinates(indices, 1), updates)


def _tensor_scatter(
    name: str,
    summary: str,
    combine: Any,
    kernel: object,
    types: Sequence[DType] = NUMBERS,
    native_types: Sequence[DType] = _NATIVE,
    rearranges: tuple[str, ...] = (),
) -> Op:
    """Define all of an op but its gradient."""

    def dims(node: Node) -> Dims:
        return _check_updates(node.inputs[0].dims, node.inputs[1], node.inputs[2])

    dims.__doc__ = summary
    signature = f"{name}(tensor: T, indices: Tindices, updates: T, *, {POLICY}) -> output: T"
    traits = Traits(updates="tensor", rearranges=rearranges)
    scatter = op(signature, types={"T": types, "Tindices": INDICES}, traits=traits)(dims)
    scatter.native(kernel, types={"T": native_types})
    scatter.batching(_batch_tensor_scatter)

    @scatter.kernel
    def _(
        tensor: np.ndarray, indices: np.ndarray, updates: np.ndarray, bad_indices_policy: str
    ) -> np.ndarray:
        return _scatter(tensor.copy(), indices, updates, bad_indices_policy, combine)

    @scatter.samples
    def _(draw: Draw) -> Iterator[Sample]:
        for dims, indices, updates, rest in _scatters(draw):
            repeats = len(np.unique(indices, axis=0)) < len(indices)
            # As in TensorFlow, an update that a later one overwrites still gets a gradient.
            is_exact = not (repeats and name == "TensorScatterUpdate")
            yield Sample(draw(*dims), indices, updates, gradient=is_exact, **rest)

    return scatter


update_op = _tensor_scatter(
    "TensorScatterUpdate",
    "Replaces the slices at the given coordinates. Of repeats, the last wins.",
    np.ndarray.__setitem__,
    _native.scatter_update,
    types=DATA,
    native_types=PLAIN,
    rearranges=("tensor", "updates"),
)
add_op = _tensor_scatter(
    "TensorScatterAdd", "Adds to the slices at given coordinates.", np.add.at, _native.scatter_add
)
sub_op = _tensor_scatter(
    "TensorScatterSub",
    "Subtracts from the slices at given coordinates.",
    np.subtract.at,
    _native.scatter_sub,
)
mul_op = _tensor_scatter(
    "_TensorScatterMul",
    "Multiplies the slices at given coordinates.",
    np.multiply.at,
    _native.scatter_mul,
)
div_op = _tensor_scatter(
    "_TensorScatterDiv",
    "Divides the slices at given coordinates. Integers round towards zero.",
    _divide_at,
    _native.scatter_div,
    native_types=(float32, float64),
)
min_op = _tensor_scatter(
    "TensorScatterMin",
    "Lowers the slices at given coordinates to the updates, where those are smaller.",
    np.minimum.at,
    _native.scatter_min,
    types=REALS,
)
max_op = _tensor_scatter(
    "TensorScatterMax",
    "Raises the slices at given coordinates to the updates, where those are larger.",
    np.maximum.at,
    _native.scatter_max,
    types=REALS,
)

add_op.gradient(lambda node, dy: (dy, None, _picked(node, dy, node.inputs[1])))
sub_op.gradient(lambda node, dy: (dy, None, -_picked(node, dy, node.inputs[1])))


@update_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    _, indices, updates = node.inputs
    replaced = _picked(node, dy, indices)
    return _again(node, dy, indices, zeros_like(updates)), None, replaced


@mul_op.gradient
@div_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    _, indices, updates = node.inputs
    (result,) = node.outputs
    if dy.dtype.is_complex:
        updates, result = ops.Conj(updates), ops.Conj(result)
    share = _picked(node, dy * result, indices) / updates
    return _again(node, dy, indices, updates), None, share if node.type == mul_op.name else -share


@min_op.gradient
@max_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    """Values that tie for the result share its gradient equally."""
    tensor, indices, updates = node.inputs
    (result,) = node.outputs
    kept = cast(ops.Equal(tensor, result), dy.dtype)
    won = cast(ops.Equal(updates, _picked(node, result, indices)), dy.dtype)
    share = dy / _again(node, kept, indices, won, add_op.name)
    return share * kept, None, _picked(node, share, indices) * won


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Zeros of the given shape, with the updates added at their coordinates."""
    if isinstance(indices, Tensor) and isinstance(shape, Tensor) and shape.dtype in INDICES:
        shape = narrowed(shape) if indices.dtype is int32 else cast(shape, indices.dtype)
    return scatter_nd_op(indices, updates, shape, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_update(
    tensor: Any, indices: Any, updates: Any, name: str | None = None
) -> Tensor:
    """`tensor` with the slices at the given coordinates replaced. Of repeats, the last wins."""
    return update_op(tensor, indices, updates, name=name)


def tensor_scatter_nd_add(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """`tensor` with the updates added at the given coordinates."""
    return add_op(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_sub(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """`tensor` with the updates subtracted at the given coordinates."""
    return sub_op(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_min(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """`tensor` with the smaller of itself and the updates at the given coordinates."""
    return min_op(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_max(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """`tensor` with the larger of itself and the updates at the given coordinates."""
    return max_op(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)
