"""`x[...]`: NumPy's basic indexing, scalar tensors as indices, and boolean masks."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import are_compatible, format_dims, is_known
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.values import EagerTensor

_INT32_LIMIT, _INT64_LIMIT = 2**31 - 1, 2**63 - 1


def getitem(tensor: Any, key: Any) -> Tensor:
    """`tensor[key]`. A mask stands alone, or after nothing but `:`."""
    entries = key if type(key) is tuple else (key,)
    if entries and _is_mask(entries[-1]) and all(map(_is_colon, entries[:-1])):
        return _masked(convert_to_tensor(tensor), convert_to_tensor(entries[-1]), len(entries) - 1)
    begin, end, strides, masks = slice_arguments(entries)
    return ops.StridedSlice(tensor, begin, end, strides, **masks, name="strided_slice")


def slice_arguments(key: Any) -> tuple[Any, Any, Any, dict[str, int]]:
    """The `begin`, `end`, `strides` and masks (those that are not zero) for StridedSlice.

    The three vectors convert to one dtype. A single index leaves `end` constant, because it is
    not looked at there.
    """
    begin, end, strides = [], [], []
    masks: dict[str, int] = {}
    for place, entry in enumerate(key if isinstance(key, tuple) else (key,)):
        start = stop = step = None
        if type(entry) is slice:
            start, stop, step = entry.start, entry.stop, entry.step
            names = ["begin_mask"] * (start is None) + ["end_mask"] * (stop is None)
        elif entry is None:
            names = ["new_axis_mask"]
        elif entry is not ...:
            start, names = entry, ["shrink_axis_mask"]
        elif "ellipsis_mask" in masks:
            raise IndexError("An index can have only one ellipsis (...).")
        else:
            names = ["ellipsis_mask"]
        for name in names:
            masks[name] = masks.get(name, 0) | 1 << place
        begin.append(0 if start is None else _bound(start))
        end.append(0 if stop is None else _bound(stop))
        strides.append(1 if step is None else _bound(step))
    bounds = begin + end + strides
    if bounds and all(type(bound) is int and abs(bound) <= _INT32_LIMIT for bound in bounds):
        return begin, end, strides, masks  # Lists of small ints take the dispatcher's fast path.
    dtype = dtypes.int64 if any(map(_needs_int64, bounds)) else dtypes.int32
    return _vector(begin, dtype), _vector(end, dtype), _vector(strides, dtype), masks


def _bound(value: Any) -> int | Tensor:
    """An index, or a part of a slice, as an int or a scalar integer tensor."""
    if type(value) is int and abs(value) <= _INT64_LIMIT:
        return value
    if isinstance(value, Operand):
        if value.dtype.is_integer and value.dims in ((), None):
            tensor = convert_to_tensor(value)
            return _bound(int(tensor)) if isinstance(tensor, EagerTensor) else tensor
        found = f"a tensor of dtype {value.dtype.name} and shape {format_dims(value.dims)}"
    elif isinstance(value, bool | np.bool_):
        found = repr(value)
    else:
        try:
            return max(-_INT64_LIMIT, min(operator.index(value), _INT64_LIMIT))
        except TypeError:
            found = repr(value)
    raise TypeError(
        f"Cannot index with {found}. An index holds integers, slices, `...`, None and scalar "
        "integer tensors, or is a boolean mask. For several indices, use gather or gather_nd."
    )


def _needs_int64(bound: int | Tensor) -> bool:
    if isinstance(bound, int):
        return abs(bound) > _INT32_LIMIT
    return bound.dtype.size == 8 or bound.dtype is dtypes.uint32


def _vector(bounds: list[Any], dtype: DType) -> Any:
    if all(type(bound) is int for bound in bounds):
        return np.array(bounds, dtype.as_numpy_dtype)
    return ops.Pack(
        [b if type(b) is int or b.dtype is dtype else ops.Cast(b, DstT=dtype) for b in bounds]
    )


def _is_colon(entry: Any) -> bool:
    return type(entry) is slice and entry.start is entry.stop is entry.step is None


def _is_mask(entry: Any) -> bool:
    if type(entry) in (int, slice):
        return False
    while type(entry) is list and entry:
        entry = entry[0]
    if isinstance(entry, Operand):
        return entry.dtype is dtypes.bool_
    return type(entry) is bool or getattr(entry, "dtype", None) == np.bool_


def _masked(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """The slices of `x` where the mask, which covers its axes from `axis` on, is true."""
    if mask.dims is None:
        raise ValueError("The rank of a mask must be known. Give it one with ensure_shape.")
    end = axis + len(mask.dims)
    covered = None if x.dims is None else x.dims[axis:end]
    if not are_compatible(covered, mask.dims) or (x.dims is not None and len(x.dims) < axis):
        raise ValueError(
            f"A mask of shape {format_dims(mask.dims)} does not fit shape {format_dims(x.dims)} "
            f"from axis {axis} on."
        )
    if is_known(x.dims) and is_known(mask.dims):
        flat: Any = [*x.dims[:axis], math.prod(mask.dims), *x.dims[end:]]
    else:
        # Only a mask of the right shape can be broadcast to it and keep its number of elements.
        shape = ops.Shape(x)
        mask = ops.Reshape(ops.BroadcastTo(mask, shape[axis:end]), ops.Shape(mask))
        flat = ops.ConcatV2([shape[:axis], [ops.Size(mask)], shape[end:]], 0)
    places = ops.Squeeze(ops.Where(ops.Reshape(mask, [-1])), squeeze_dims=[1])
    return ops.GatherV2(ops.Reshape(x, flat), places, axis)
