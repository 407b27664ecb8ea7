"""Transposes that are put off, in the hope that they cancel.

ONNX has channels first, and our convolutions and pools want them last. Their results stay as
they are, marked as `Permuted`, and element-wise operators work on the stored tensors. So a
convolutional network transposes its input once, and not around every layer.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import weirflow as wf
from weirflow.formats.onnx.static import Ints, Tensor, folding, rank, reshaped, sizes_of
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor


class Permuted:
    """`transpose(stored, order)`, not computed yet: its axis `i` is axis `order[i]` of `stored`."""

    def __init__(self, stored: Tensor, order: Ints) -> None:
        self.stored, self.order = stored, tuple(order)
        self.dtype = stored.dtype
        self.dims = tuple([stored.dims[axis] for axis in order])
        self._graph = current().graph
        self._computed: Tensor = None

    def compute(self) -> Tensor:
        if self._computed is not None:
            return self._computed
        result = _transposed(self.stored, self.order)
        if current().graph is self._graph:  # What a branch computes is of no use outside it.
            self._computed = result
        return result


def is_constant(value: Any) -> bool:
    """While tracing: whether the value is at hand, and not a node's."""
    if isinstance(value, list):
        return all(map(is_constant, value))
    stored = value.stored if isinstance(value, Permuted) else value
    return stored is None or isinstance(stored, EagerTensor)


def plain(value: Any) -> Any:
    """The value, with any transpose done."""
    return value.compute() if isinstance(value, Permuted) else value


def parts(x: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """The stored tensor, and where each axis of `x` lies in it."""
    return (x.stored, x.order) if isinstance(x, Permuted) else (x, tuple(range(rank(x))))


def permuted(x: Tensor, order: Ints) -> Tensor:
    """`transpose(x, order)`, put off."""
    stored, inner = parts(x)
    order = [inner[axis] for axis in order]
    return stored if order == sorted(order) else Permuted(stored, order)


def stored_as(x: Tensor, order: Ints) -> Tensor:
    """The tensor that has axis `i` of `x` as its axis `order[i]`."""
    return plain(permuted(x, inverse(order)))


def inverse(order: Ints) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def channels_last(count: int) -> tuple[int, ...]:
    """The order of images of this rank that are stored with their channels last."""
    return (0, count - 1, *range(1, count - 1))


def filter_order(count: int) -> tuple[int, ...]:
    """The order of filters that are stored as our convolutions take them."""
    return (count - 1, count - 2, *range(count - 2))


def elementwise(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """A broadcasting function of the inputs, which keeps their layout if that is cheaper."""
    if (order := shared_order(inputs)) is None:
        return function(*map(plain, inputs))
    return Permuted(function(*[_broadcastable(x, order) for x in inputs]), order)


def shared_order(inputs: Sequence[Tensor]) -> tuple[int, ...] | None:
    """The layout in which to combine these, or None for the plain one."""
    count = max(map(rank, inputs))
    orders = [x.order for x in inputs if isinstance(x, Permuted) and rank(x) == count]
    if not orders:
        return None
    if channels_last(count) in orders:
        return channels_last(count)
    fits = all(parts(x)[1] == orders[0] or _long_axes(x) <= 1 for x in inputs)
    return orders[0] if fits else None


def _long_axes(x: Tensor) -> int:
    return sum(size != 1 for size in x.dims)


def _broadcastable(x: Tensor, order: Ints) -> Tensor:
    if rank(x) == 0:
        return x
    if rank(x) < len(order):
        x = plain(x)
        with folding_if_constant(x):
            x = reshaped(x, [1] * (len(order) - rank(x)) + sizes_of(x))
    return stored_as(x, order)


def _transposed(x: Tensor, order: Ints) -> Tensor:
    moved = [axis for axis in order if x.dims[axis] != 1]
    with folding_if_constant(x):
        if moved == sorted(moved) and None not in x.dims:
            return reshaped(x, [x.dims[axis] for axis in order])
        return wf.transpose(x, order)


def folding_if_constant(x: Tensor) -> contextlib.AbstractContextManager[None]:
    return folding() if is_constant(x) and not wf.executing_eagerly() else contextlib.nullcontext()
