"""`variable[key]`, which can be assigned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.indexing import slice_arguments
from weirflow.ir.shapes import is_known
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

if TYPE_CHECKING:
    from weirflow.frontend.variables import Variable


def _assign_at(variable: Variable, begin: Any, depth: int, value: Any, name: str | None) -> Any:
    """`variable[i, j].assign(value)`, atomically and at the cost of that part alone."""
    index, value, dims = convert_to_tensor(begin), variable._own(value), variable.dims or ()
    shape = np.array(dims) if is_known(dims) else ops.Shape(variable)
    if not is_known(value.dims) or value.dims != dims[depth:]:
        value = ops.BroadcastTo(value, shape[depth:])
    from_end = index + ops.Cast(shape[:depth], DstT=index.dtype)
    return variable._scatter("Update", ops.SelectV2(index < 0, from_end, index), value, name)


def assignable_slice(variable: Variable, key: Any) -> Tensor:
    """`variable[key]`: a tensor that also has `assign`."""

    def assign(value: Any, name: str | None = None) -> Any:
        begin, end, strides, masks = slice_arguments(key)
        rank, is_plain = variable.ndim, variable.dtype.name != "string"
        depth = len(key) if isinstance(key, tuple) else 1
        if rank and is_plain and masks == {"shrink_axis_mask": (1 << depth) - 1}:
            return _assign_at(variable, begin, depth, value, name)
        changed = ops.TensorStridedSliceUpdate(variable, begin, end, strides, value, **masks)
        return variable.assign(changed, name=name)

    part = variable.read_value()[key]
    part.assign = assign  # type: ignore[attr-defined]
    return part
