"""What translators know of sizes and values while a model is traced."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.frontend.scopes import unrecorded, working_in
from weirflow.frontend.static_values import constant_value, partial_value
from weirflow.ir.errors import UnimplementedError

# Translators use whatever our ops take and give: tensors, arrays and Python numbers.
Tensor = Any
Size = Any  # An int, or an int64 scalar tensor where only the run will tell.
Ints = Sequence[int]


class NotStaticError(UnimplementedError):
    """A graph can't be built without something that only the run will tell."""


@contextlib.contextmanager
def folding() -> Iterator[None]:
    """Run ops at once, even while tracing."""
    with working_in(None), unrecorded():
        yield


def frozen(value: Any, dtype: Any = None) -> Tensor:
    """A constant that belongs to no graph, so that the nodes which use it can be folded."""
    with folding():
        return wf.constant(value, dtype)


def known(value: Any, what: str) -> np.ndarray:
    """The value of an input or attribute that decides which ops are built."""
    if (array := constant_value(value) if wf.is_tensor(value) else np.asarray(value)) is None:
        raise NotStaticError(f"{what} must be known when the model is traced.")
    return array


def known_ints(value: Any, what: str) -> list[int]:
    return [int(entry) for entry in known(value, what).ravel()]


def known_int(value: Any, what: str) -> int:
    return int(known(value, what).item())


def known_dims(x: Tensor, axes: Ints | None = None) -> list[int]:
    """The sizes of these axes, or of all."""
    dims = list(x.dims) if axes is None else [x.dims[axis] for axis in axes]
    if None in dims:
        raise NotStaticError("its input's sizes must be known when the model is traced.")
    return dims


def rank(x: Tensor) -> int:
    return len(x.dims)


def axis_in(axis: int, count: int) -> int:
    """The axis, counted from the front."""
    if not -count <= axis < count:
        raise ValueError(f"axis {axis} is out of range for rank {count}.")
    return axis % count


def size_of(x: Tensor, axis: int) -> Size:
    size = x.dims[axis]
    return wf.shape(x, wf.int64)[axis] if size is None else size


def sizes_of(x: Tensor) -> list[Size]:
    return [size_of(x, axis) for axis in range(rank(x))]


def entries(integers: Tensor) -> list[Size]:
    """The entries of an integer vector, as ints where they are known."""
    if (values := partial_value(integers)) is None:
        raise NotStaticError("the length of a vector of sizes must be known when it is traced.")
    if None in values:
        integers = wf.cast(wf.reshape(integers, [-1]), wf.int64)
    return [integers[i] if value is None else value for i, value in enumerate(values)]


def vector(sizes: Sequence[Size]) -> Tensor:
    """Sizes as one int64 vector."""
    if not any(map(wf.is_tensor, sizes)):
        return np.array(sizes, np.int64)
    return wf.stack([wf.convert_to_tensor(size, wf.int64) for size in sizes])


def reshaped(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    return wf.reshape(x, vector(sizes))


def scalar(x: Tensor) -> Tensor:
    """A tensor of one element as a scalar. Exporters often write a vector for one."""
    return x if x.dims == () else wf.reshape(x, [])


def along(x: Tensor, axis: int, count: int) -> Tensor:
    """A vector shaped to broadcast along one axis of a tensor of rank `count`."""
    return wf.reshape(x, [-1] + [1] * (count - 1 - axis_in(axis, count)))


def sliced(x: Tensor, slices: dict[int, slice]) -> Tensor:
    """`x`, with a slice taken on some axes."""
    return x[tuple([slices.get(axis, slice(None)) for axis in range(rank(x))])] if slices else x


def wrapped(indices: Tensor, size: Size) -> Tensor:
    """int64 indices, with the negative ones counted from the end."""
    if not wf.is_tensor(size) and (values := constant_value(indices)) is not None:
        return frozen(np.where(values < 0, values + np.asarray(size), values).astype(np.int64))
    indices = wf.cast(indices, wf.int64)
    return wf.where(indices < 0, indices + size, indices)
