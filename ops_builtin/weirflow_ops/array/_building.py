"""Small pieces of graph from which gradients and batching rules are put together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from weirflow.extend import (
    DType,
    Node,
    Tensor,
    constant,
    constant_value,
    element_count,
    int32,
    is_known,
    ops,
    partial_value,
    shape_of,
)
from weirflow_ops._sizes import narrowed, size_along


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else ops.Cast(x, DstT=dtype)


def shape_as(x: Tensor, dtype: DType) -> Tensor:
    """The shape of `x` as a vector of this dtype: a constant where it is known."""
    return constant(list(x.dims), dtype) if is_known(x.dims) else cast(shape_of(x), dtype)


def sizes_of(x: Tensor) -> list[Any]:
    """`size_along` for each axis."""
    if x.dims is None:
        raise ValueError("The tensor's rank must be known here. Give it one with ensure_shape.")
    return [size_along(x, axis) for axis in range(len(x.dims))]


def count_of(x: Tensor) -> Any:
    """The number of elements: an int where it is known, and otherwise an int32 tensor."""
    count = element_count(x.dims)
    return ops.Prod(shape_of(x), 0) if count is None else count


def entries_of(vector: Tensor) -> list[Any]:
    """The entries of an integer vector: ints where they are known, and otherwise int32 tensors."""
    if (entries := partial_value(vector)) is None:
        raise ValueError("The vector's length must be known here. Give it one with ensure_shape.")
    return [narrowed(vector[i]) if entry is None else entry for i, entry in enumerate(entries)]


def trailing_shape(x: Tensor, start: int) -> Any:
    """The shape of `x` from one axis on."""
    dims = None if x.dims is None else x.dims[start:]
    return constant(list(dims), int32) if is_known(dims) else shape_of(x)[start:]


def prepend(first: Any, vector: Any) -> Tensor:
    """An integer vector with one more entry at its front."""
    if isinstance(first, Tensor):
        first = cast(first, vector.dtype)
    elif (value := constant_value(vector)) is not None:
        return constant([first, *value.tolist()], vector.dtype)
    return ops.ConcatV2([[first], vector], 0)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    """Both axes count from the front."""
    if source == target:
        return x
    order = [axis for axis in range(len(x.shape)) if axis != source]
    order.insert(target, source)
    return ops.Transpose(x, order)


def with_leading_coordinates(indices: Tensor, count: int) -> Tensor:
    """Indices for GatherNd, each preceded by its own place along the first `count` axes."""
    sizes = sizes_of(indices)
    columns = []
    for axis in range(count):
        places = cast(ops.Range(0, sizes[axis], 1), indices.dtype)
        places = ops.Reshape(places, [sizes[axis]] + [1] * (len(sizes) - axis - 1))
        columns.append(ops.BroadcastTo(places, [*sizes[:-1], 1]))
    return ops.ConcatV2([*columns, indices], -1) if columns else indices


def sum_into_sources(dy: Tensor, shape: Tensor, rearrange: Callable[[Tensor], Tensor]) -> Tensor:
    """The gradient of any rearrangement of a tensor of this shape, whatever its rank.

    Rearranging the elements' own positions shows where each output came from.
    """
    count = ops.Prod(shape, 0)
    sources = rearrange(ops.Reshape(ops.Range(0, count, 1), shape))
    return ops.Reshape(ops.ScatterNd(ops.ExpandDims(sources, -1), dy, [count]), shape)


def lane_count(node: Node, batched: Sequence[bool]) -> Any:
    """In a batching rule: the number of lanes."""
    return size_along(node.inputs[list(batched).index(True)], 0)


def in_every_lane(x: Tensor, lanes: Any) -> Tensor:
    return ops.BroadcastTo(x, prepend(lanes, shape_of(x)))


def with_lanes(node: Node, batched: Sequence[bool], *which: int) -> list[Tensor]:
    """In a batching rule: these inputs, each with the lanes' axis."""
    return [
        node.inputs[i] if batched[i] else in_every_lane(node.inputs[i], lane_count(node, batched))
        for i in which
    ]
