"""Dealing slices out to several tensors, and weaving them together again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    PLAIN,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    Traits,
    constant_value,
    format_dims,
    merge_dims,
    op,
    ops,
    shape_of,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import count_of
from weirflow_ops.array._static import zeros_array

_DEALS = Traits(rearranges=("data",))


def _slice_dims(data: Dims, indices: Dims) -> Dims:
    """The shape of the slices of `data` that the indices stand for."""
    if data is None or indices is None:
        return None
    try:
        merge_dims(data[: len(indices)], indices)
    except ValueError:
        raise ValueError(
            f"The shape of the data, {format_dims(data)}, must start with that of the indices, "
            f"{format_dims(indices)}."
        ) from None
    return data[len(indices) :]


@op(
    "DynamicPartition(data: T, partitions: int32, *, num_partitions: int)"
    " -> outputs: num_partitions * T",
    types={"T": DATA},
    traits=_DEALS,
)
def partition_op(node: Node) -> list[Dims]:
    """Sends each slice of `data` to the output that `partitions` names, keeping their order."""
    if (count := node.attrs["num_partitions"]) < 1:
        raise ValueError(f"There must be at least one partition, not {count}.")
    dims = _slice_dims(node.inputs[0].dims, node.inputs[1].dims)
    return [None if dims is None else (None, *dims)] * count


partition_op.native(_native.partition, types={"T": PLAIN})


@partition_op.kernel
def _(data: np.ndarray, partitions: np.ndarray, num_partitions: int) -> list[np.ndarray]:
    if (wrong := partitions[(partitions < 0) | (partitions >= num_partitions)]).size:
        raise IndexError(f"Partition {wrong[0]} is out of range [0, {num_partitions}).")
    return [data[partitions == part] for part in range(num_partitions)]


@partition_op.gradient
def _(node: Node, *dys: Tensor) -> Tensor:
    data, partitions = node.inputs
    places = ops.Reshape(ops.Range(0, count_of(partitions), 1), shape_of(partitions))
    sources = partition_op(places, partitions, num_partitions=len(dys))
    return ops.Reshape(stitch_op(sources, list(dys)), shape_of(data))


@partition_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(4, 2), [2, 0, 2, 2], num_partitions=3)
    yield Sample(draw(2, 2), [[1, 0], [0, 1]], num_partitions=2)
    yield Sample(draw(2), 1, num_partitions=2)
    yield from (Sample(draw(2), to, num_partitions=2, fails=True) for to in ([0, 2], [-1, 0], [0]))


def _stitched(node: Node) -> Dims:
    count = len(node.inputs) // 2
    if count == 0:
        raise ValueError("There must be at least one tensor to stitch.")
    dims = None
    for indices, data in zip(node.inputs[:count], node.inputs[count:], strict=True):
        dims = merge_dims(dims, _slice_dims(data.dims, indices.dims))
    known = [value for x in node.inputs[:count] if (value := constant_value(x)) is not None]
    if (lowest := min((value.min(initial=0) for value in known), default=0)) < 0:
        raise ValueError(f"Indices cannot be negative, but one is {lowest}.")
    rows = 1 + max(int(value.max(initial=-1)) for value in known) if len(known) == count else None
    return None if dims is None else (rows, *dims)


@op("DynamicStitch(indices: N * int32, data: N * T) -> merged: T", types={"T": DATA}, traits=_DEALS)
def stitch_op(node: Node) -> Dims:
    """Puts each slice of the data in the row that its index names. Of repeats, the last wins."""
    return _stitched(node)


@op(
    "ParallelDynamicStitch(indices: N * int32, data: N * T) -> merged: T",
    types={"T": DATA},
    traits=_DEALS,
)
def parallel_stitch_op(node: Node) -> Dims:
    """The same as DynamicStitch."""
    return _stitched(node)


def _stitch(indices: list[np.ndarray], data: list[np.ndarray]) -> np.ndarray:
    rows = 1 + max(int(places.max(initial=-1)) for places in indices)
    merged = zeros_array((rows, *data[0].shape[indices[0].ndim :]), data[0].dtype)
    for places, slices in zip(indices, data, strict=True):
        merged[places, ...] = slices
    return merged


def _stitch_gradient(node: Node, dy: Tensor) -> list[Tensor | None]:
    """A slice that a later one overwrites gets its gradient from an added row of zeros."""
    indices = node.inputs[: len(node.inputs) // 2]
    turns, start = [], 0
    for each in indices:
        end = start + ops.Size(each)
        turns.append(ops.Reshape(ops.Range(start, end, 1), shape_of(each)))
        start = end
    winners = stitch_op(indices, turns)
    padded = ops.ConcatV2([dy, ops.ZerosLike(dy[:1])], 0)
    rows = [
        ops.SelectV2(ops.Equal(ops.GatherV2(winners, each, 0), turn), each, ops.Size(winners))
        for each, turn in zip(indices, turns, strict=True)
    ]
    return [None] * len(indices) + [ops.GatherV2(padded, each, 0) for each in rows]


def _stitches(draw: Draw) -> Iterator[Sample]:
    yield Sample([[0, 3], [[1], [4]], 2], [draw(2, 2), draw(2, 1, 2), draw(2)])
    yield Sample([[2]], [draw(1)])
    yield Sample([[0, 1], [1, 2]], [draw(2), draw(2)])
    yield Sample([np.zeros(0, np.int32)], [draw(0, 2)])
    yield Sample([[-1]], [draw(1)], fails=True)
    yield Sample([[0, 1]], [draw(3)], fails=True)
    yield Sample([[0], [1]], [draw(1, 2), draw(1, 3)], fails=True)


for _stitcher in (stitch_op, parallel_stitch_op):
    _stitcher.native(_native.stitch, types={"T": PLAIN})
    _stitcher.kernel(_stitch)
    _stitcher.gradient(_stitch_gradient)
    _stitcher.samples(_stitches)


def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Sends each slice of `data` to the output that `partitions` names, keeping their order."""
    return partition_op(data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(indices: Sequence[Any], data: Sequence[Any], name: str | None = None) -> Tensor:
    """Puts each slice of the data in the row that its index names. Of repeats, the last wins."""
    return stitch_op(list(indices), list(data), name=name)
