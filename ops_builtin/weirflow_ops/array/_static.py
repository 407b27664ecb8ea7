"""What shape functions can tell about axes and sizes that arrive as tensors."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from weirflow.extend import (
    Dims,
    Tensor,
    constant_value,
    element_count,
    format_dims,
    partial_value,
    shape_value,
)

Entries: TypeAlias = "tuple[int | None, ...]"


def known_int(scalar: Tensor, name: str = "axis") -> int | None:
    """The value of a tensor that must hold one integer."""
    if element_count(scalar.dims) not in (None, 1):
        raise ValueError(f"`{name}` must be a scalar, but has shape {format_dims(scalar.dims)}.")
    value = constant_value(scalar)
    return None if value is None else int(value.item())


def known_entries(vector: Tensor, name: str, length: int | None = None) -> Entries | None:
    """The entries of a tensor that must be a vector, with `length` of them if that is given."""
    dims = vector.dims
    if dims is not None and len(dims) != 1:
        raise ValueError(f"`{name}` must be a vector, but has shape {format_dims(dims)}.")
    entries = partial_value(vector)
    if entries is None:
        return None if length is None else (None,) * length
    if length not in (None, len(entries)):
        raise ValueError(f"`{name}` needs {length} entries, but has {len(entries)}.")
    return entries


def known_shape(shape: Tensor) -> Dims:
    """The dims that a shape tensor stands for. A scalar stands for the size of a vector."""
    if shape.dims == ():
        return (known_int(shape),)
    return None if known_entries(shape, "shape") is None else shape_value(shape)


def rank_of(x: Tensor) -> int | None:
    return None if x.dims is None else len(x.dims)


def unknown_sizes(dims: Dims, more: int = 0) -> Dims:
    """Dims of the same rank, or with `more` axes, of which nothing else is known."""
    return None if dims is None else (None,) * (len(dims) + more)


def replaced(dims: Entries, axis: int, *sizes: int | None) -> Entries:
    """The dims with any number of sizes in place of one axis."""
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def inserted(dims: Entries, axis: int, size: int | None) -> Entries:
    return (*dims[:axis], size, *dims[axis:])


def zeros_array(shape: Any, dtype: Any) -> np.ndarray:
    """NumPy's zeros, but for strings, whose zero is the empty string."""
    return np.full(shape, b"", object) if np.dtype(dtype) == object else np.zeros(shape, dtype)
