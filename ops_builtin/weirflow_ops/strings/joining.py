"""Joining strings."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    constant_value,
    convert_to_tensor,
    merge_dims,
    normalize_axis,
    op,
    ops,
    string,
)
from weirflow_ops.strings.elements import WORDS, each


@op("StringJoin(inputs: N * string, *, separator: bytes = '') -> output: string")
def join_op(node: Node) -> Dims:
    """Joins tensors element by element. Those that are not scalars must have the same shape."""
    shapes = [x.dims for x in node.inputs if x.dims != ()]
    return functools.reduce(merge_dims, shapes) if shapes else ()


@join_op.kernel
def _(inputs: list[np.ndarray], separator: bytes) -> np.ndarray:
    return each(lambda *parts: separator.join(parts), *inputs)


@join_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([WORDS, b"-", WORDS], separator=", ")
    yield Sample([WORDS[:0], b"-"])
    yield Sample([WORDS, WORDS[0]], fails=True)


def _axes(indices: np.ndarray, rank: int) -> list[int]:
    axes = [normalize_axis(axis, rank) for axis in indices.ravel().tolist()]
    if len(set(axes)) < len(axes):
        raise ValueError(f"The axes {indices.tolist()} name one axis twice.")
    return axes


def _reduced(dims: Sequence[Any], axes: Sequence[int], keep_dims: bool) -> tuple[Any, ...]:
    kept = [axis for axis in range(len(dims)) if keep_dims or axis not in axes]
    return tuple(1 if axis in axes else dims[axis] for axis in kept)


@op(
    """ReduceJoin(inputs: string, reduction_indices: int32, *, keep_dims: bool = False,
        separator: bytes = '') -> output: string"""
)
def reduce_join_op(node: Node) -> Dims:
    """Joins strings along axes, in the order given."""
    dims, indices = node.inputs[0].dims, constant_value(node.inputs[1])
    if dims is None or indices is None:
        return (None,) * len(dims) if dims is not None and node.attrs["keep_dims"] else None
    return _reduced(dims, _axes(indices, len(dims)), node.attrs["keep_dims"])


@reduce_join_op.kernel
def _(x: np.ndarray, indices: np.ndarray, keep_dims: bool, separator: bytes) -> np.ndarray:
    axes = _axes(indices, x.ndim)
    shape = _reduced(x.shape, axes, keep_dims)
    groups = np.moveaxis(x, axes[::-1], range(-len(axes), 0))
    rows = groups.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in axes))
    return np.array([separator.join(row) for row in rows.tolist()], object).reshape(shape)


@reduce_join_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, [0, 1], separator="/")
    yield Sample(WORDS, -1, keep_dims=True)
    yield Sample(WORDS[:0], 0)
    yield Sample(WORDS, [0, -2], fails=True)


def join(inputs: Any, separator: str | bytes = "", name: str | None = None) -> Tensor:
    """Join a list of string tensors element by element. A scalar goes with every element."""
    parts = list(inputs)
    if not parts:
        return ops.Identity("", name=name)
    return join_op(parts, separator=separator, name=name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str | bytes = "",
    name: str | None = None,
) -> Tensor:
    """Join strings along `axis`, or all of them."""
    inputs = convert_to_tensor(inputs, string)
    if axis is None and inputs.ndim is None:
        axis = ops.Range(ops.Rank(inputs) - 1, -1, -1)
    elif axis is None:
        axis = np.arange(inputs.ndim, dtype=np.int32)[::-1]
    return reduce_join_op(inputs, axis, keep_dims=bool(keepdims), separator=separator, name=name)
