"""Reductions over runs of rows that share an id. There is a segment for each id up to the last."""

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
    dims_of_rank,
    op,
    ops,
    shape_of,
)
from weirflow_ops.reductions import segments
from weirflow_ops.reductions.axes import narrowed, widened


def segment_count(ids: np.ndarray) -> int:
    if ids.size and ids[0] < 0:
        raise ValueError(f"Segment ids cannot be negative, but the first is {ids[0]}.")
    if (falls := np.flatnonzero(ids[1:] < ids[:-1])).size:
        raise ValueError(
            f"Segment ids must be sorted, but {ids[falls[0] + 1]} follows {ids[falls[0]]}. "
            "The unsorted_segment functions take any order."
        )
    return int(ids[-1]) + 1 if ids.size else 0


def _sorted(kind: str, dtypes: Sequence[DType], combine: np.ufunc, gradient: Any) -> Op:
    def shapes(node: Node) -> Dims:
        data, ids = node.inputs
        dims_of_rank(ids.dims, 1, "The segment ids")
        row, values = segments.row_dims(data, ids), constant_value(ids)
        count = None if values is None else segment_count(values)
        return None if row is None else (count, *row)

    def reduce(data: np.ndarray, ids: np.ndarray) -> np.ndarray:
        result = np.full((segment_count(ids), *data.shape[1:]), kind == "Prod", data.dtype)
        present, starts, sizes = np.unique(ids, return_index=True, return_counts=True)
        with np.errstate(all="ignore"):
            totals = combine.reduceat(data, starts)
            if kind == "Mean":
                sizes = sizes.reshape(-1, *[1] * (data.ndim - 1)).astype(totals.dtype)
                exact = data.dtype.kind in "iu"
                totals = (totals - np.fmod(totals, sizes)) // sizes if exact else totals / sizes
        result[present] = totals
        return result

    def as_unsorted(node: Node, dy: Tensor) -> Tensor:
        inputs = [*node.inputs, shape_of(dy)[0]]
        return gradient(Node(node.type, inputs, node.attrs, node.outputs), dy)

    shapes.__doc__ = f"The {kind.lower()} of the rows of each segment, whose ids are sorted."
    definition = op(
        f"Segment{kind}(data: T, segment_ids: Tindices) -> output: T",
        types={"T": dtypes, "Tindices": INDICES},
    )(shapes)
    definition.kernel(widen=True)(reduce)
    definition.gradient(as_unsorted)
    definition.samples(_samples)
    return definition


def _samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(4, 2), [0, 0, 1, 1])
    yield Sample(draw(3), np.array([1, 3, 3], np.int64))
    yield Sample(draw(0, 2), np.array([], np.int32))
    for wrong in ([1, 0], [-1, 0], [0], [[0, 0]]):
        yield Sample(draw(2), wrong, fails=True)


def _mean_gradient(node: Node, dy: Tensor) -> Tensor:
    _, ids, count = node.inputs
    wide = widened(dy)
    shares = wide / segments.segment_sizes(dy, ids, count, wide.dtype)
    return ops.GatherV2(narrowed(shares, dy), ids, 0)


sum_op = _sorted("Sum", NUMBERS, np.add, lambda node, dy: ops.GatherV2(dy, node.inputs[1], 0))
mean_op = _sorted("Mean", NUMBERS, np.add, _mean_gradient)
prod_op = _sorted("Prod", NUMBERS, np.multiply, segments.product_gradient)
max_op = _sorted("Max", REALS, np.maximum, segments.extreme_gradient)
min_op = _sorted("Min", REALS, np.minimum, segments.extreme_gradient)


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Row k is the sum of the rows of `data` whose id is k. The ids must be sorted."""
    return sum_op(data, segment_ids, name=name)


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Each sorted segment's mean; 0 for an empty one."""
    return mean_op(data, segment_ids, name=name)


def segment_prod(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Each sorted segment's product; 1 for an empty one."""
    return prod_op(data, segment_ids, name=name)


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Each sorted segment's maximum; 0 for an empty one."""
    return max_op(data, segment_ids, name=name)


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Each sorted segment's minimum; 0 for an empty one."""
    return min_op(data, segment_ids, name=name)
