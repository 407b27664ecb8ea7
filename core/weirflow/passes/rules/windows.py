"""Slices that move from one iteration to the next, as `x[i, 1:]` and `x[i : i + 2]` do.

StridedSlice is prepared again whenever the bounds of a range change, or any that share a tensor
with them. Slice is prepared only for its size.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.passes.facts import value_of
from weirflow.passes.patterns import match, rewrite
from weirflow.passes.rules.layout import reshaped
from weirflow.registry.catalog import ops

_Bound = int | SymbolicTensor


class _Window(NamedTuple):
    """A start and a size for each axis, and the axes that are indexed rather than sliced."""

    starts: list[Any]
    sizes: list[Any]
    indexed: list[int]


def _entries(bounds: SymbolicTensor) -> list[_Bound] | None:
    if (values := value_of(bounds)) is not None:
        return values.tolist() if values.ndim == 1 else None
    if bounds.op.type != "Pack" or any(x.dims != () for x in bounds.op.inputs):
        return None
    return [x if (value := value_of(x)) is None else int(value) for x in bounds.op.inputs]


def _is_offset(end: _Bound, begin: _Bound) -> bool:
    """Whether the two are a constant apart."""

    def base(x: Any) -> Any:
        if isinstance(x, int) or x.op.type not in ("Add", "AddV2", "Sub"):
            return x
        first, second = x.op.inputs
        if x.op.type != "Sub" and first.op.type == "Const":
            return second
        return first if second.op.type == "Const" else x

    return base(end) is base(begin) or base(end) is begin or end is base(begin)


def _wrapped(index: _Bound, size: int) -> Any:
    """What is before the axis's start stays as it is, for the error to name."""
    if isinstance(index, int):
        return index + size if -size <= index < 0 else index
    return ops.SelectV2((index < 0) & (index >= -size), index + size, index)


def _clamped(bound: _Bound, size: int) -> Any:
    if isinstance(bound, int):
        return min(max(_wrapped(bound, size), 0), size)
    return ops.Minimum(ops.Maximum(_wrapped(bound, size), 0), size)


def _window(node: Operation) -> _Window | None:
    """The node's region, if it keeps its size as it moves and would be prepared each time."""
    x, attrs = node.inputs[0], node.attrs
    begins, ends, strides = map(_entries, node.inputs[1:4])
    if (
        node.graph.parent is None
        or not is_known(x.dims)
        or not all(0 < n < 1 << 31 for n in x.dims)
    ):
        return None
    if not (begins and ends and strides) or any(not isinstance(s, int) or s != 1 for s in strides):
        return None
    if attrs["ellipsis_mask"] or attrs["new_axis_mask"]:
        return None
    window, is_prepared_again = _Window([0] * len(x.dims), list(x.dims), []), False
    for axis, (begin, end, size) in enumerate(zip(begins, ends, x.dims, strict=False)):
        if attrs["shrink_axis_mask"] >> axis & 1:
            window.starts[axis], window.sizes[axis] = _wrapped(begin, size), 1
            window.indexed.append(axis)
            continue
        has_begin, has_end = (not attrs[mask] >> axis & 1 for mask in ("begin_mask", "end_mask"))
        is_prepared_again |= has_begin and node.inputs[1].op.type != "Const"
        is_prepared_again |= has_end and node.inputs[2].op.type != "Const"
        begin, end = begin if has_begin else 0, end if has_end else size
        is_fixed = isinstance(begin, int) and isinstance(end, int)
        if not (is_fixed or _is_offset(end, begin)):
            return None
        start = window.starts[axis] = _clamped(begin, size)
        length = _clamped(end, size) - start
        window.sizes[axis] = max(length, 0) if is_fixed else ops.Maximum(length, 0)
    return window if is_prepared_again else None


def _vector(entries: list[Any], like: SymbolicTensor) -> Any:
    kind = like.dtype.as_numpy_dtype
    if all(isinstance(x, int) for x in entries):
        return np.array(entries, kind)
    return ops.Pack([kind(x) if isinstance(x, int) else x for x in entries])


@rewrite(match("StridedSlice"), phase="loops")
def read_window(node: Operation) -> Tensor | None:
    """x[i, 1:] -> squeeze(slice(x, [i, 1], [1, n - 1]))."""
    if (window := _window(node)) is None:
        return None
    x, begin = node.inputs[:2]
    part = ops.Slice(x, _vector(window.starts, begin), _vector(window.sizes, begin))
    return ops.Squeeze(part, squeeze_dims=window.indexed) if window.indexed else part


@rewrite(match("_TensorStridedSliceAdd"), phase="loops")
def add_to_window(node: Operation) -> Tensor | None:
    """The same for the gradient of a slice of known size."""
    x, begin, value = *node.inputs[:2], node.inputs[4]
    if not is_known(value.dims) or (window := _window(node)) is None:
        return None
    if not all(isinstance(size, int) for size in window.sizes):
        return None
    return ops._TensorSliceAdd(x, _vector(window.starts, begin), reshaped(value, window.sizes))
