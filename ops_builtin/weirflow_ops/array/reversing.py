"""Reversing and rolling the elements along axes."""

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
    constant_value,
    dims_of_rank,
    format_dims,
    merge_dims,
    normalize_axis,
    op,
    ops,
)
from weirflow_ops._sizes import past_lanes
from weirflow_ops.array import _native
from weirflow_ops.array._static import known_entries, rank_of


@op(
    "ReverseV2(tensor: T, axis: Tidx) -> output: T",
    types={"T": DATA, "Tidx": INDICES},
    traits=Traits(rearranges=("tensor",)),
)
def reverse_v2_op(node: Node) -> Dims:
    """Reverses the listed axes."""
    dims, given = node.inputs[0].dims, known_entries(node.inputs[1], "axis") or ()
    if dims is not None:
        axes = [normalize_axis(axis, len(dims)) for axis in given if axis is not None]
        if len(set(axes)) < len(axes):
            raise ValueError(f"An axis is named twice in {list(given)}.")
    return dims


reverse_v2_op.native(_native.reverse, types={"T": PLAIN})
reverse_v2_op.kernel(lambda tensor, axis: np.flip(tensor[None], axis + (axis >= 0))[0, ...])
reverse_v2_op.gradient(lambda node, dy: reverse_v2_op(dy, node.inputs[1]))


@reverse_v2_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, axes = node.inputs
    return NotImplemented if batched[1] else reverse_v2_op(x, past_lanes(axes))


@reverse_v2_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3, 2), axes) for axes in ([-1], [0], [0, 2], [1, 2, 0]))
    yield Sample(draw(0, 2), [1])
    yield Sample(draw(), np.zeros(0, np.int64))
    yield from (Sample(draw(2), axes, fails=True) for axes in ([1], [0, -1], 0))


@op(
    "Reverse(tensor: T, dims: bool) -> output: T",
    types={"T": DATA},
    traits=Traits(rearranges=("tensor",), total=True),
)
def reverse_op(node: Node) -> Dims:
    """ReverseV2 as older graphs spell it, with a flag for each axis."""
    x, flags = node.inputs
    merge_dims(dims_of_rank(flags.dims, 1, "`dims`"), (rank_of(x),))
    return x.dims


reverse_op.kernel(lambda tensor, dims: np.flip(tensor[None], (*np.flatnonzero(dims) + 1,))[0, ...])


@reverse_op.composite
def _(node: Node) -> Tensor:
    return reverse_v2_op(node.inputs[0], ops.Reshape(ops.Where(node.inputs[1]), [-1]))


@reverse_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3), flags) for flags in ([False, True], [True, True]))
    yield Sample(draw(2, 3), [True], fails=True)


@op(
    "ReverseSequence(input: T, seq_lengths: Tlen, *, seq_dim: int, batch_dim: int = 0)"
    " -> output: T",
    types={"T": DATA, "Tlen": INDICES},
    traits=Traits(rearranges=("input",)),
)
def reverse_sequence_op(node: Node) -> Dims:
    """For each index i along `batch_dim`, reverses the first `seq_lengths[i]` along `seq_dim`."""
    dims, (count,) = node.inputs[0].dims, dims_of_rank(node.inputs[1].dims, 1, "`seq_lengths`")
    if dims is None:
        return None
    batch, steps = (
        normalize_axis(node.attrs[name], len(dims)) for name in ("batch_dim", "seq_dim")
    )
    if batch == steps:
        raise ValueError("The batch and sequence axes must differ.")
    if count is not None and dims[batch] not in (None, count):
        raise ValueError(
            f"`seq_lengths` has {count} lengths, but needs one for each index of axis {batch} "
            f"of shape {format_dims(dims)}."
        )
    return dims


reverse_sequence_op.native(_native.reverse_sequence, types={"T": PLAIN})


@reverse_sequence_op.kernel
def _(input: np.ndarray, seq_lengths: np.ndarray, seq_dim: int, batch_dim: int) -> np.ndarray:
    result = input.copy()
    sequences = np.moveaxis(result, (batch_dim, seq_dim), (0, 1))
    for sequence, length in zip(sequences, seq_lengths, strict=True):
        if not 0 <= length <= len(sequence):
            raise ValueError(f"The length {length} does not fit a sequence of {len(sequence)}.")
        sequence[:length] = sequence[:length][::-1]
    return result


@reverse_sequence_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return reverse_sequence(dy, node.inputs[1], node.attrs["seq_dim"], node.attrs["batch_dim"])


@reverse_sequence_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, 3), [2, 0, 3], seq_dim=1)
    yield Sample(draw(4, 2, 2), [4, 3], seq_dim=0, batch_dim=2)
    yield Sample(draw(2, 0), [0, 0], seq_dim=1)
    yield from (Sample(draw(2, 3), n, seq_dim=1, fails=True) for n in ([4, 0], [-1, 0], [1]))
    yield Sample(draw(2, 3), [1, 1], seq_dim=0, fails=True)


@op(
    "Roll(input: T, shift: Tshift, axis: Taxis) -> output: T",
    types={"T": DATA, "Tshift": INDICES, "Taxis": INDICES},
    traits=Traits(rearranges=("input",)),
)
def roll_op(node: Node) -> Dims:
    """Shifts the elements along axes; those that fall off one end come back at the other."""
    x, shift, axis = node.inputs
    if len(merge_dims(shift.dims, axis.dims) or ()) > 1:
        raise ValueError("`shift` and `axis` must be scalars, or vectors of one length.")
    if x.dims is not None and (axes := constant_value(axis)) is not None:
        for each in axes.flat:
            normalize_axis(each, len(x.dims))
    return x.dims


roll_op.native(_native.roll, types={"T": PLAIN})
roll_op.kernel(lambda input, shift, axis: np.roll(input, shift.tolist(), axis.tolist()))
roll_op.gradient(lambda node, dy: roll_op(dy, -node.inputs[1], node.inputs[2]))


@roll_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, shift, axis = node.inputs
    return NotImplemented if any(batched[1:]) else roll_op(x, shift, past_lanes(axis))


@roll_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shift, axis in (1, 1), (-7, -1), ([1, 2], [0, 1]), ([1, 1], [1, 1]), (0, 0):
        yield Sample(draw(2, 3), shift, axis)
    yield Sample(draw(0, 2), 1, 0)
    yield Sample(draw(2), 1, 1, fails=True)
    yield Sample(draw(2), [1, 1], [0], fails=True)


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverses the listed axes."""
    return reverse_v2_op(tensor, axis, name=name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each index i along `batch_axis`, reverses the first `seq_lengths[i]` along `seq_axis`."""
    if seq_axis is None:
        raise TypeError("reverse_sequence needs `seq_axis`.")
    batch_axis = batch_axis or 0
    return reverse_sequence_op(
        input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name
    )


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Shifts the elements along axes; those that fall off one end come back at the other."""
    return roll_op(input, shift, axis, name=name)
