"""Joining tensors, along a new axis or one that they have."""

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
    Node,
    Sample,
    Tensor,
    Traits,
    convert_to_tensor,
    format_dims,
    int32,
    is_tensor,
    merge_dims,
    normalize_axis,
    op,
    ops,
)
from weirflow_ops._sizes import past_lanes, size_along
from weirflow_ops.array import _native
from weirflow_ops.array._building import cast, with_lanes
from weirflow_ops.array._static import inserted, known_int, known_shape, replaced, unknown_sizes

_JOINS = Traits(rearranges=("values",), total=True)


@op("Pack(values: N * T, *, axis: int = 0) -> output: T", types={"T": DATA}, traits=_JOINS)
def pack_op(node: Node) -> Dims:
    """Joins tensors of one shape along a new axis."""
    if not node.inputs:
        raise ValueError("There must be at least one tensor to stack.")
    dims = None
    for number, x in enumerate(node.inputs):
        try:
            dims = merge_dims(dims, x.dims)
        except ValueError:
            raise ValueError(
                f"Stacked tensors must have one shape, but the first has {format_dims(dims)} "
                f"and number {number} has {format_dims(x.dims)}."
            ) from None
    if dims is None:
        return None
    return inserted(dims, normalize_axis(node.attrs["axis"], len(dims) + 1), len(node.inputs))


pack_op.native(_native.pack, types={"T": PLAIN})
pack_op.kernel(lambda values, axis: np.stack(values, axis))


@pack_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor]:
    return ops.Unpack(dy, num=len(node.inputs), axis=node.attrs["axis"])


@pack_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    values = with_lanes(node, batched, *range(len(batched)))
    return pack_op(values, axis=past_lanes(node.attrs["axis"]))


@pack_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample([draw(2, 3), draw(2, 3)], axis=axis) for axis in (0, 1, -1))
    yield Sample([draw(), draw(), draw()])
    yield Sample([draw(2)], axis=1)
    yield Sample([draw(0), draw(0)])
    yield Sample([draw(2), draw(3)], fails=True)
    yield Sample([draw(2)], axis=2, fails=True)


def _joined(shapes: Sequence[Dims], axis: int | None) -> Dims:
    if not shapes:
        raise ValueError("There must be at least one tensor to join.")
    ranked = [dims for dims in shapes if dims is not None]
    if () in ranked:
        raise ValueError("Scalars cannot be concatenated. Use stack.")
    if not ranked or axis is None:
        return unknown_sizes(ranked[0]) if ranked else None
    first = ranked[0]
    axis = normalize_axis(axis, len(first))
    rest: Any = None
    for dims in ranked:
        try:
            rest = merge_dims(rest, replaced(dims, axis, None) if len(dims) > axis else ())
        except ValueError:
            raise ValueError(
                f"Cannot join shapes {format_dims(first)} and {format_dims(dims)} "
                f"along axis {axis}."
            ) from None
    sizes = [size for dims in ranked if (size := dims[axis]) is not None]
    return replaced(rest, axis, sum(sizes) if len(sizes) == len(shapes) else None)


def _split_gradient(node: Node, dy: Tensor) -> Sequence[Tensor | None]:
    *values, axis = node.inputs
    along, needed = known_int(axis), [i for i in range(len(values)) if node.needs(i)]
    sizes: list[Any] = [size_along(x, axis if along is None else along) for x in values]
    if len(needed) == 1 and along is not None and dy.dims and not any(map(is_tensor, sizes)):
        # As in concat([inputs, state]). The optimiser can spare the work behind the other parts.
        begin, size = [0] * len(dy.dims), [-1] * len(dy.dims)
        begin[along], size[along] = sum(sizes[: needed[0]]), sizes[needed[0]]
        return [ops.Slice(dy, begin, size) if i in needed else None for i in range(len(values))]
    return ops.SplitV(dy, sizes, cast(axis, int32), num_split=len(values))


@op(
    "ConcatV2(values: N * T, axis: Tidx) -> output: T",
    types={"T": DATA, "Tidx": INDICES},
    traits=_JOINS,
)
def concat_v2_op(node: Node) -> Dims:
    """Joins tensors along one of their axes."""
    return _joined([x.dims for x in node.inputs[:-1]], known_int(node.inputs[-1]))


concat_v2_op.native(_native.concat_v2, types={"T": PLAIN})
concat_v2_op.kernel(lambda values, axis: np.concatenate(values, axis.item()))
concat_v2_op.gradient(_split_gradient)


@concat_v2_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    if batched[-1]:
        return NotImplemented
    values = with_lanes(node, batched, *range(len(batched) - 1))
    return concat_v2_op(values, past_lanes(node.inputs[-1]))


@concat_v2_op.samples
def _concatenations(draw: Draw) -> Iterator[Sample]:
    yield Sample([draw(2, 1), draw(2, 0), draw(2, 3)], -1)
    yield Sample([draw(1, 2), draw(2, 2)], 0)
    yield Sample([draw(2, 1, 2), draw(2, 2, 2)], 1)
    yield Sample([draw(3)], 0)
    yield Sample([draw(0, 2), draw(0, 1)], 1)
    yield Sample([draw(1, 2), draw(1, 3)], 0, fails=True)
    yield Sample([draw(1, 2), draw(2)], 1, fails=True)
    yield Sample([draw(2), draw(2)], 1, fails=True)
    yield Sample([draw(), draw()], 0, fails=True)


@op("Concat(concat_dim: int32, values: N * T) -> output: T", types={"T": DATA}, traits=_JOINS)
def concat_op(node: Node) -> Dims:
    """ConcatV2 as older graphs spell it, with the axis first."""
    return _joined([x.dims for x in node.inputs[1:]], known_int(node.inputs[0]))


concat_op.native(_native.concat, types={"T": PLAIN})
concat_op.composite(lambda node: concat_v2_op(list(node.inputs[1:]), node.inputs[0]))
concat_op.reference(lambda concat_dim, values: np.concatenate(values, concat_dim.item()))


@concat_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    return (Sample(*sample.inputs[::-1], fails=sample.fails) for sample in _concatenations(draw))


@op(
    "ConcatOffset(concat_dim: int32, shape: N * shape_type) -> offset: N * shape_type",
    types={"shape_type": INDICES},
)
def concat_offset_op(node: Node) -> list[Dims]:
    """Where tensors of these shapes start in their concatenation."""
    dims = _joined([known_shape(shape) for shape in node.inputs[1:]], known_int(node.inputs[0]))
    return [(None if dims is None else len(dims),)] * (len(node.inputs) - 1)


concat_offset_op.native(_native.concat_offset)


@concat_offset_op.reference
def _(concat_dim: np.ndarray, shape: list[np.ndarray]) -> list[np.ndarray]:
    offsets = np.zeros_like(shape)
    offsets[1:, concat_dim] = np.cumsum([dims[concat_dim] for dims in shape[:-1]])
    return list(offsets)


@concat_offset_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(1, list(draw.array([[2, 1], [2, 0], [2, 3]])))
    yield Sample(-2, list(draw.array([[4, 1], [2, 1]])))
    yield Sample(0, list(draw.array([[2, 1], [2, 3]])), fails=True)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Joins tensors of one shape along a new axis."""
    if axis == 0 and (is_tensor(values) or len(values) == 0):
        return convert_to_tensor(values, name=name)
    return pack_op(list(values), axis=axis, name=name)


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    """Joins tensors of one shape along a new first axis."""
    return stack(values, name=name)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Joins tensors along one of their axes. A single tensor is returned as it is."""
    if not isinstance(values, list | tuple):
        values = [values]
    if len(values) == 1:
        return ops.Identity(values[0], name=name)
    return concat_v2_op(values, axis, name=name)
