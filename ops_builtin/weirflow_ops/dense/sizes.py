"""Reshaping by sizes that are Python ints where they are known, and tensors elsewhere."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from weirflow.extend import Tensor, is_known, ops, shape_of

Size: TypeAlias = "int | Tensor"


def sizes_of(x: Tensor, rank: int) -> list[Size]:
    """The size of each axis of a tensor that has this rank."""
    if is_known(x.dims):
        return list(x.dims)
    shape = shape_of(x)
    dims = x.dims or (None,) * rank
    return [shape[axis] if size is None else size for axis, size in enumerate(dims)]


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, list(sizes) or [1])


def reshape(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """`x` with these sizes, which is `x` itself if it is known to have them."""
    if not all(isinstance(size, int) for size in sizes):
        return ops.Reshape(x, ops.Pack(list(sizes)))
    return x if x.dims == tuple(sizes) else ops.Reshape(x, list(sizes))


def named(x: Tensor, name: str | None) -> Tensor:
    """The result of a function of several nodes, under the name that its caller asked for."""
    return x if name is None else ops.Identity(x, name=name)
