"""Dealing slices out and weaving them together. The data sizes the outputs, so both wait."""

from __future__ import annotations

import itertools

from weirflow.extend import cuda, ops
from weirflow_ops.array.gpu.grouping import Groups
from weirflow_ops.array.gpu.joining import join
from weirflow_ops.array.gpu.words import Array

_INT32_END = 1 << 31


@ops.DynamicPartition.kernel(device="GPU")
def _(data: Array, partitions: Array, num_partitions: int) -> list[Array]:
    groups = Groups(partitions, partitions.size, (num_partitions,))
    arranged, starts = groups.arranged(data, data.shape[partitions.ndim :]), groups.starts()
    if starts[-1] < groups.count:
        given = partitions.get()
        wrong = given[(given < 0) | (given >= num_partitions)][0]
        raise ValueError(f"Partition {wrong} is out of range: it must be in [0, {num_partitions}).")
    return [arranged[start:end] for start, end in itertools.pairwise(starts)]


def _in_a_row(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return join(cuda.empty((sum(part.size for part in parts),), parts[0].dtype), parts, 0)


@ops.DynamicStitch.kernel(device="GPU")
@ops.ParallelDynamicStitch.kernel(device="GPU")
def _(indices: list[Array], data: list[Array]) -> Array:
    places, slices = _in_a_row(indices), _in_a_row(data)
    groups = Groups(places, places.size, (_INT32_END,))
    if (last := groups.last_row()) == _INT32_END:
        raise ValueError(f"Indices cannot be negative, but one is {places.get().min()}.")
    merged = cuda.zeros((last + 1, *data[0].shape[indices[0].ndim :]), slices.dtype)
    return groups.replace(merged, slices)
