"""What ops that work along axes share: reading axes, and the shapes that follow from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from weirflow.extend import (
    INDICES,
    Dims,
    Node,
    Tensor,
    constant_value,
    dims_of_rank,
    element_count,
    float32,
    float64,
    format_dims,
    int32,
    is_known,
    normalize_axis,
    ops,
    shape_of,
)
from weirflow_ops._sizes import past_lanes

NATIVE = (float32, float64, *INDICES)
"""The dtypes that have native kernels."""


def distinct_axes(axes: Iterable[Any], rank: int) -> tuple[int, ...]:
    """The axes counted from the front, in order. Raises ValueError for a bad or repeated one."""
    found = sorted(normalize_axis(int(axis), rank) for axis in axes)
    for index in range(1, len(found)):
        if found[index] == found[index - 1]:
            raise ValueError(f"Axis {found[index]} is given twice.")
    return tuple(found)


def known_axes(x: Tensor, axes: Any) -> tuple[int, ...] | None:
    """`distinct_axes`, where the axes and the rank of x are known without running."""
    values = None if x.dims is None else constant_value(axes)
    return None if values is None or x.dims is None else distinct_axes(values.flat, len(x.dims))


def known_axis(x: Tensor, axis: Tensor) -> int | None:
    """Like `known_axes`, for an axis that must be a scalar."""
    dims_of_rank(axis.dims, 0, "The axis")
    if x.dims == ():
        raise ValueError("The input must have at least one axis, but is a scalar.")
    axes = known_axes(x, axis)
    return None if axes is None else axes[0]


def reduced_dims(node: Node) -> Dims:
    """The shape function of a reduction."""
    x, given = node.inputs
    if given.dims is not None and len(given.dims) > 1:
        shape = format_dims(given.dims)
        raise ValueError(f"The axes must be a scalar or a vector, but have shape {shape}.")
    if x.dims is None:
        return None
    keep, axes = node.attrs["keep_dims"], known_axes(x, given)
    if axes is not None:
        sizes = enumerate(x.dims)
        return tuple([1 if i in axes else size for i, size in sizes if keep or i not in axes])
    count = element_count(given.dims)
    if count is not None and count > len(x.dims):
        raise ValueError(f"Cannot reduce {count} axes of shape {format_dims(x.dims)}.")
    if keep:
        return tuple([1 if size == 1 else None for size in x.dims])
    return None if count is None else (None,) * (len(x.dims) - count)


def all_axes(x: Tensor) -> Any:
    """Every axis of x: a list, or a tensor where the rank is unknown."""
    dims = x.dims
    return ops.Range(0, ops.Rank(x), 1) if dims is None else list(range(len(dims)))


def as_int32(value: Tensor) -> Tensor:
    return value if value.dtype is int32 else ops.Cast(value, DstT=int32)


def axis_mask(x: Tensor, axes: Tensor) -> Tensor:
    """For each axis of x, whether it is among `axes`; worked out when the graph runs."""
    rank = ops.Rank(x)
    chosen = ops.Reshape(as_int32(axes), [-1, 1]) % rank
    return ops.Any(ops.Equal(chosen, ops.Range(0, rank, 1)), 0)


def spreadable(node: Node, reduced: Tensor) -> Tensor:
    """A tensor shaped like a reduction's output, reshaped so that it broadcasts to the input."""
    x, given = node.inputs
    if node.attrs["keep_dims"] or node.outputs[0].dims == ():
        return reduced
    axes = known_axes(x, given)
    if axes is None or x.dims is None:
        return ops.Reshape(reduced, ops.SelectV2(axis_mask(x, given), 1, shape_of(x)))
    if axes == tuple(range(len(axes))):
        return reduced
    kept = tuple([1 if i in axes else size for i, size in enumerate(x.dims)])
    if is_known(kept):
        return ops.Reshape(reduced, list(kept))
    for axis in axes:
        reduced = ops.ExpandDims(reduced, axis)
    return reduced


def batch_along_axes(node: Node, batched: Sequence[bool]) -> Any:
    """The batching rule of ops whose inputs are a tensor and its axes."""
    if batched[1]:
        return NotImplemented
    x, axes = node.inputs
    return getattr(ops, node.type)(x, past_lanes(axes), **declared_attrs(node))


def declared_attrs(node: Node) -> dict[str, Any]:
    """A node's attributes, without the dtypes that its inputs show."""
    return {name: node.attrs[name] for name in getattr(ops, node.type).signature.attrs}


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as float32, for dividing by a count that might not fit in it."""
    return ops.Cast(x, DstT=float32) if x.dtype.is_floating and x.dtype.size == 2 else x


def narrowed(x: Tensor, like: Tensor) -> Tensor:
    """The reverse of `widened(like)`."""
    return x if x.dtype is like.dtype else ops.Cast(x, DstT=like.dtype)
