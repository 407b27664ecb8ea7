"""Putting axes in another order."""

from __future__ import annotations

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
    Sample,
    Tensor,
    Traits,
    constant,
    constant_value,
    convert_to_tensor,
    dims_of_rank,
    normalize_axis,
    op,
    ops,
)
from weirflow_ops._sizes import past_lanes
from weirflow_ops.array import _native
from weirflow_ops.array._building import cast, count_of, prepend
from weirflow_ops.array._static import known_entries, rank_of


def _transposed(node: Node) -> Dims:
    x = node.inputs[0]
    if (perm := known_entries(node.inputs[1], "perm", rank_of(x))) is None:
        return None
    axes = [None if axis is None else normalize_axis(axis, len(perm)) for axis in perm]
    if any(axis is not None and axes.count(axis) > 1 for axis in axes):
        raise ValueError(f"{list(perm)} is not a permutation.")
    return tuple([None if axis is None or x.dims is None else x.dims[axis] for axis in axes])


def _from_front(perm: Tensor) -> Tensor:
    if (value := constant_value(perm)) is not None:
        return constant(value % max(value.size, 1), perm.dtype)
    return perm % cast(convert_to_tensor(count_of(perm)), perm.dtype)


@op(
    "Transpose(x: T, perm: Tperm) -> y: T",
    types={"T": DATA, "Tperm": INDICES},
    traits=Traits(rearranges=("x",), total=True),
)
def transpose_op(node: Node) -> Dims:
    """Axis i of the result is axis `perm[i]` of the input."""
    return _transposed(node)


transpose_op.native(_native.transpose, types={"T": PLAIN})
transpose_op.kernel(lambda x, perm: x.transpose(perm.tolist()))


@transpose_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    perm = _from_front(node.inputs[1])
    value = constant_value(perm)
    return transpose_op(dy, invert_permutation_op(perm) if value is None else np.argsort(value))


@transpose_op.batching
def _(node: Node, batched: Sequence[bool]) -> Tensor:
    x, perm = node.inputs
    if batched[1]:
        return NotImplemented
    return transpose_op(x, prepend(0, past_lanes(_from_front(perm))))


@op(
    "ConjugateTranspose(x: T, perm: Tperm) -> y: T",
    types={"T": NUMBERS, "Tperm": INDICES},
    traits=Traits(total=True),
)
def conjugate_transpose_op(node: Node) -> Dims:
    """Transposes, and takes the complex conjugate."""
    return _transposed(node)


conjugate_transpose_op.reference(lambda x, perm: np.conj(x.transpose(perm)).astype(x.dtype))


@conjugate_transpose_op.composite
def _(node: Node) -> Tensor:
    x, perm = node.inputs
    return transpose_op(ops.Conj(x) if x.dtype.is_complex else x, perm)


@transpose_op.samples
@conjugate_transpose_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw(2, 3, 2), perm) for perm in ([1, 2, 0], [0, 1, 2], [1, 0, -1]))
    yield Sample(draw(5, 9), [1, 0])
    yield Sample(draw(0, 2), [1, 0])
    yield Sample(draw(), np.zeros(0, np.int64))
    yield from (Sample(draw(2, 2), perm, fails=True) for perm in ([0, 0], [0, 2], [0]))


@op("InvertPermutation(x: T) -> y: T", types={"T": INDICES})
def invert_permutation_op(node: Node) -> Dims:
    """The permutation that undoes the given one."""
    return dims_of_rank(node.inputs[0].dims, 1, "A permutation")


invert_permutation_op.native(_native.invert_permutation)
invert_permutation_op.reference(lambda x: np.argsort(x).astype(x.dtype))


@invert_permutation_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.array(perm)) for perm in ([2, 0, 1], [0], []))
    yield from (Sample(draw.array(perm), fails=True) for perm in ([0, 0], [1], [-1], [[0]]))


def transpose(
    a: Any, perm: Any = None, conjugate: bool = False, name: str | None = "transpose"
) -> Tensor:
    """Axis i of the result is axis `perm[i]` of `a`. Without `perm`, the axes are reversed."""
    a = convert_to_tensor(a)
    if perm is None and a.dims is None:
        perm = ops.Range(ops.Rank(a) - 1, -1, -1)
    elif perm is None:
        perm = list(range(len(a.dims)))[::-1]
    which = conjugate_transpose_op if conjugate and a.dtype.is_complex else transpose_op
    return which(a, perm, name=name)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes the given one."""
    return invert_permutation_op(x, name=name)
