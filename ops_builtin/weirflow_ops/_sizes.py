"""Sizes as Python ints where they are known and as tensors where not, so shapes stay static."""

from __future__ import annotations

from typing import Any

from weirflow.extend import (
    Tensor,
    constant,
    constant_value,
    convert_to_tensor,
    dims_of_rank,
    int32,
    int64,
    ops,
    shape_of,
)

_LARGEST = 2**31 - 1
_REFUSED = -(2**30)  # No op takes it for a size or an axis, as some would -1.


def size_along(x: Tensor, axis: Any) -> Any:
    """The size of one axis, which may itself be a tensor."""
    size = None if x.dims is None or isinstance(axis, Tensor) else x.dims[axis]
    return shape_of(x)[axis] if size is None else size


def narrowed(sizes: Any) -> Tensor:
    """Sizes or axes that the user gave, as int32. One that does not fit is refused, and does not
    wrap round: at once if it is known, and otherwise by the op that gets it."""
    sizes = convert_to_tensor(sizes, dtype_hint=int32)
    if sizes.dtype is int32:
        return sizes
    wide = ops.Cast(sizes, DstT=int64)
    if (known := constant_value(wide)) is None:
        wide = ops.SelectV2((wide >= -_LARGEST) & (wide <= _LARGEST), wide, _REFUSED)
    elif ((known < -_LARGEST) | (known > _LARGEST)).any():
        raise ValueError(f"This size or axis must fit in int32, but it is {known}.")
    return ops.Cast(wide, DstT=int32)


def as_size(value: Any) -> Any:
    """A scalar that the user gave, as an int or an int32 tensor."""
    if type(value) is int:
        return value
    size = convert_to_tensor(value, dtype_hint=int32)
    if not size.dtype.is_integer or size.dims not in (None, ()):
        raise ValueError(f"Expected one integer, but got {value!r}.")
    known = constant_value(size)
    return narrowed(size) if known is None else int(known)


def known_count(count: Tensor, what: str) -> int | None:
    """The value of a scalar that counts something, if it is known without running."""
    dims_of_rank(count.dims, 0, what)
    value = constant_value(count)
    if value is not None and value < 0:
        raise ValueError(f"{what} cannot be negative, but is {value}.")
    return None if value is None else int(value)


def larger(a: Any, b: Any) -> Any:
    """The larger of two sizes."""
    return max(a, b) if type(a) is type(b) is int else ops.Maximum(a, b)


def smaller(a: Any, b: Any) -> Any:
    """The smaller of two sizes."""
    return min(a, b) if type(a) is type(b) is int else ops.Minimum(a, b)


def with_last_sizes(x: Tensor, replaced: int, sizes: list[Any]) -> Any:
    """The shape of `x`, with `sizes` in place of its last `replaced` axes."""
    if x.dims is None:
        return ops.ConcatV2([shape_of(x)[:-replaced], sizes], 0)
    return [*(size_along(x, axis) for axis in range(len(x.dims) - replaced)), *sizes]


def past_lanes(axis: Any) -> Any:
    """The number that an axis (an int, or a tensor of axes) has once the lanes come first."""
    if not isinstance(axis, Tensor):
        return axis + (axis >= 0)
    if (value := constant_value(axis)) is not None:
        return constant(value + (value >= 0), axis.dtype)
    return axis + ops.Cast(axis >= 0, DstT=axis.dtype)
