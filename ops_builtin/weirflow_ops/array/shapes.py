"""Asking for shapes, and computing with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Sample,
    Tensor,
    TensorShape,
    Traits,
    as_dims,
    broadcast_dims,
    int32,
    int64,
    is_known,
    op,
    ops,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import in_every_lane, lane_count
from weirflow_ops.array._static import known_entries, known_shape, rank_of

_MEASURES = Traits(shape_only=("input",), total=True)
_TYPES = {"T": DATA, "out_type": INDICES}


@op(
    "Shape(input: T, *, out_type: type = int32) -> output: out_type", types=_TYPES, traits=_MEASURES
)
def shape_op(node: Node) -> Dims:
    """The size of each axis, as a vector."""
    return (rank_of(node.inputs[0]),)


@op("Size(input: T, *, out_type: type = int32) -> output: out_type", types=_TYPES, traits=_MEASURES)
def size_op(node: Node) -> Dims:
    """The number of elements."""
    return ()


@op("Rank(input: T) -> output: int32", types={"T": DATA}, traits=_MEASURES)
def rank_op(node: Node) -> Dims:
    """The number of axes."""
    return ()


@op(
    "ShapeN(input: N * T, *, out_type: type = int32) -> output: N * out_type",
    types=_TYPES,
    traits=_MEASURES,
)
def shape_n_op(node: Node) -> list[Dims]:
    """The shape of each of several tensors."""
    return [(rank_of(x),) for x in node.inputs]


shape_op.native(_native.shape)
shape_n_op.native(_native.shape)
size_op.native(_native.size)
rank_op.native(_native.rank)


@shape_op.reference
def _shape(input: np.ndarray, out_type: DType) -> np.ndarray:
    return np.array(input.shape, out_type.name)


shape_n_op.reference(lambda input, out_type: [_shape(x, out_type) for x in input])
size_op.reference(lambda input, out_type: np.array(input.size, out_type.name))
rank_op.reference(lambda input: np.array(input.ndim, np.int32))


@shape_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    whole = shape_op(node.inputs[0], out_type=node.attrs["out_type"])
    return in_every_lane(whole[1:], lane_count(node, batched))


@size_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    whole = shape_op(node.inputs[0], out_type=node.attrs["out_type"])
    return in_every_lane(ops.Prod(whole[1:], 0), lane_count(node, batched))


@rank_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    return in_every_lane(rank_op(node.inputs[0]) - 1, lane_count(node, batched))


@rank_op.samples
def _tensors(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(*dims)) for dims in [(), (3,), (2, 0, 4)])


@shape_op.samples
@size_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from _tensors(draw)
    yield Sample(draw(2, 3), out_type=int64)


@shape_n_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([draw(), draw(2, 0), draw(1, 2, 3)])
    yield Sample([draw(4)], out_type=int64)


def _broadcast_shape(node: Node) -> Dims:
    for shape in node.inputs:
        known_entries(shape, "shape")
    return broadcast_dims(*map(known_shape, node.inputs))


@op("BroadcastArgs(s0: T, s1: T) -> r0: T", types={"T": INDICES})
def broadcast_args_op(node: Node) -> Dims:
    """The shape that two shapes broadcast to."""
    dims = _broadcast_shape(node)
    return (None if dims is None else len(dims),)


broadcast_args_op.native(_native.broadcast_args)


@broadcast_args_op.reference
def _(s0: np.ndarray, s1: np.ndarray) -> np.ndarray:
    return np.array(np.broadcast_shapes(tuple(s0), tuple(s1)), s0.dtype)


def _stretched_axes(a: Sequence[int], b: Sequence[int]) -> list[list[int]]:
    if tuple(a) == tuple(b):
        return [[], []]
    rank = max(len(a), len(b))
    padded = [[1] * (rank - len(dims)) + list(dims) for dims in (a, b)]
    return [[axis for axis, size in enumerate(dims) if size == 1] for dims in padded]


@op("BroadcastGradientArgs(s0: T, s1: T) -> r0: T, r1: T", types={"T": INDICES})
def broadcast_gradient_args_op(node: Node) -> list[Dims]:
    """For each of two shapes, the axes to sum over to undo their broadcasting."""
    _broadcast_shape(node)
    a, b = map(known_shape, node.inputs)
    if is_known(a) and is_known(b):
        return [(len(axes),) for axes in _stretched_axes(a, b)]
    return [(None,), (None,)]


broadcast_gradient_args_op.native(_native.broadcast_gradient_args)


@broadcast_gradient_args_op.reference
def _(s0: np.ndarray, s1: np.ndarray) -> list[np.ndarray]:
    return [np.array(axes, s0.dtype) for axes in _stretched_axes(s0.tolist(), s1.tolist())]


@broadcast_args_op.samples
@broadcast_gradient_args_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for a, b in [([2, 1, 3], [5, 1]), ([], [0, 1]), ([1, 2], [1, 2]), ([], [])]:
        yield Sample(draw.array(a), draw.array(b))
    yield Sample(draw.array([2]), draw.array([3]), fails=True)
    yield Sample(draw.array([-1]), draw.array([1]), fails=True)


for _measure in (shape_op, shape_n_op, size_op, rank_op):
    _measure.no_gradient()


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The size of each axis, as a vector of int32 unless `out_type` says int64."""
    return shape_op(input, out_type=out_type or int32, name=name)


def shape_n(input: Sequence[Any], out_type: Any = int32, name: str | None = None) -> list[Tensor]:
    """The shape of each of several tensors of one dtype."""
    return shape_n_op(list(input), out_type=out_type, name=name)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements."""
    return size_op(input, out_type=out_type or int32, name=name)


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes."""
    return rank_op(input, name=name)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape that two shapes, given as vectors, broadcast to."""
    return broadcast_args_op(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The `TensorShape` that two others broadcast to."""
    return TensorShape(broadcast_dims(as_dims(shape_x), as_dims(shape_y)))
