"""A block of a tensor, given by its corner and its size."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    DATA,
    INDICES,
    NUMBERS,
    PLAIN,
    Dims,
    Draw,
    Node,
    PartialGradient,
    Sample,
    Tensor,
    Traits,
    constant_value,
    float32,
    float64,
    format_dims,
    op,
    ops,
    zeros_like,
)
from weirflow_ops.array import _native
from weirflow_ops.array._building import prepend, shape_as
from weirflow_ops.array._static import Entries, known_entries, rank_of


def _block_dims(dims: Dims, begin: Tensor, sizes: Entries | None) -> Dims:
    starts = known_entries(begin, "begin", None if sizes is None else len(sizes))
    if starts is None:
        return None
    dims, block = dims or (None,) * len(starts), []
    for limit, start, size in zip(dims, starts, sizes or (None,) * len(starts), strict=True):
        end = (start or 0) + max(size or 0, 0)
        if (start or 0) < 0 or (size or 0) < -1 or (limit is not None and end > limit):
            raise ValueError(
                f"A slice of size {format_dims(sizes)} from {list(starts)} does not fit in "
                f"shape {format_dims(dims)}."
            )
        if size == -1:
            size = None if limit is None or start is None else limit - start
        block.append(size)
    return tuple(block)


def _block_key(begin: np.ndarray, sizes: Any) -> tuple[Any, ...]:
    pairs = zip(begin.tolist(), sizes, strict=True)
    return (*[builtins.slice(start, None if n < 0 else start + n) for start, n in pairs], ...)


@op(
    "Slice(input: T, begin: Index, size: Index) -> output: T",
    types={"T": DATA, "Index": INDICES},
    traits=Traits(rearranges=("input",)),
)
def slice_op(node: Node) -> Dims:
    """The block of the given size that starts at `begin`. A size of -1 takes the rest."""
    x, begin, size = node.inputs
    return _block_dims(x.dims, begin, known_entries(size, "size", rank_of(x)))


slice_op.native(_native.slice, types={"T": PLAIN})
slice_op.kernel(lambda input, begin, size: input[_block_key(begin, size.tolist())])


class _BlockGradient(PartialGradient):
    """Zero outside one block."""

    def __init__(self, whole: Tensor, begin: Tensor, values: Tensor) -> None:
        self._whole, self._begin, self._values = whole, begin, values

    def add_to(self, total: Tensor) -> Tensor:
        return slice_add_op(total, self._begin, self._values)

    def to_dense(self) -> Tensor:
        return self.add_to(zeros_like(self._whole))


slice_op.gradient(lambda node, dy: _BlockGradient(node.inputs[0], node.inputs[1], dy))


@slice_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, begin, size = node.inputs
    if not any(batched[1:]):
        return slice_op(x, prepend(0, begin), prepend(-1, size))
    sizes = None if batched[2] else constant_value(size)
    if sizes is None or sizes.size == 0 or sizes.min() < 1:
        return NotImplemented
    has_lanes = int(batched[0])
    for axis, length in enumerate(sizes):
        places = begin[:, axis : axis + 1] + np.arange(length, dtype=sizes.dtype)
        x = ops.GatherV2(x, places, axis + has_lanes, batch_dims=has_lanes)
        has_lanes = 1
    return x


@slice_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for begin, size in ([1, 1], [-1, 2]), ([1, 0], [2, 4]), ([3, 0], [0, -1]), ([0, 2], [3, 1]):
        yield Sample(draw(3, 4), begin, size)
    yield Sample(draw(), np.zeros(0, np.int64), np.zeros(0, np.int64))
    for begin, size in ([2], [2]), ([-1], [1]), ([4], [-1]), ([0], [-2]), ([0, 0], [1, 1]):
        yield Sample(draw(3), begin, size, fails=True)


@op(
    "_TensorSliceAdd(input: T, begin: Index, value: T) -> output: T",
    types={"T": NUMBERS, "Index": INDICES},
    traits=Traits(updates="input"),
)
def slice_add_op(node: Node) -> Dims:
    """Adds `value` to the block that starts at `begin`, in place where that is possible."""
    x, begin, value = node.inputs
    if x.dims is not None and rank_of(value) not in (None, len(x.dims)):
        raise ValueError(f"A slice of size {value.shape} does not fit in shape {x.shape}.")
    _block_dims(
        x.dims, begin, value.dims if x.dims is None else value.dims or (None,) * len(x.dims)
    )
    return x.dims


slice_add_op.native(_native.slice_add, types={"T": (float32, float64, *INDICES)})


@slice_add_op.kernel
def _(input: np.ndarray, begin: np.ndarray, value: np.ndarray) -> np.ndarray:
    total = input.copy()
    total[_block_key(begin, value.shape)] += value
    return total


@slice_add_op.composite
def _(node: Node) -> Tensor:
    x, begin, value = node.inputs
    after = shape_as(x, begin.dtype) - shape_as(value, begin.dtype) - begin
    return x + ops.Pad(value, ops.Pack([begin, after], axis=1))


@slice_add_op.gradient
def _(node: Node, dy: Tensor) -> tuple[Tensor | None, ...]:
    _, begin, value = node.inputs
    return dy, None, slice_op(dy, begin, shape_as(value, begin.dtype))


@slice_add_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, 4), [1, 1], draw(2, 2))
    yield Sample(draw(3), [3], draw(0))
    yield Sample(draw(3), [2], draw(2), fails=True)
    yield Sample(draw(3), [0], draw(1, 1), fails=True)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of the given size that starts at `begin`. A size of -1 takes the rest."""
    return slice_op(input_, begin, size, name=name)
