"""Python lists whose length depends on a tensor.

Such a list stays the same object, so that every name for it sees the change. A `Growing` stands for
its first items, and whatever was appended since follows it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.frontend.autograph import numbers
from weirflow.frontend.autograph.values import Growing, growing_in, refuse
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.tensor_array import TensorArray
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops

_TAKE_A_LIST_AS_A_TENSOR = (
    "convert_to_tensor",
    "reduce_",
    "cast",
    "shape",
    "size",
    "gather",
    "arg",
)


def dtype_of(items: Any, default: DType | None = None) -> DType | None:
    """The one dtype that can hold all these items, if any."""
    found: set[DType] = set()
    kinds: set[DType] = set()
    for item in items:
        if (kind := numbers.wide_dtype(item)) is not None:
            kinds.add(kind)
        elif type(item) is Growing:
            found.add(item.array.dtype)
        elif isinstance(item, Operand | np.ndarray | np.generic):
            found.add(dtypes.as_dtype(item.dtype))
        elif isinstance(item, str | bytes):
            found.add(dtypes.string)
        else:
            return None
    if not found and default is None and kinds:
        default = numbers.NARROW[max(kinds, key=numbers.WIDE.index)]
    dtype = next(iter(found), default)
    if dtype is None or len(found) > 1 or not all(numbers.converts_to(x, dtype) for x in kinds):
        return None
    return dtype


def _new_array(dtype: DType) -> TensorArray:
    return TensorArray(dtype, 0, dynamic_size=True, clear_after_read=False, infer_shape=False)


def empty_like(kind: Kind) -> Tensor:
    """The tensor inside an empty TensorArray of this kind."""
    return _new_array(kind.element.dtype if kind.element else dtypes.float32).flow


def to_array(items: Any, dtype: DType | None = None) -> TensorArray:
    """All the items of a list, of which the first may be a run."""
    dtype = dtype or dtype_of(items)
    starts_with_run = bool(items) and type(items[0]) is Growing
    rest = items[1:] if starts_with_run else items
    if dtype is None or growing_in(rest) is not None:
        refuse(
            "a list whose length depends on a tensor can hold only tensors of one dtype, and can "
            "grow only at its end."
        )
    array = items[0].array if starts_with_run else _new_array(dtype)
    for item in rest:
        is_number = numbers.wide_dtype(item) is not None
        array = array.write(array.size(), numbers.to_tensor(item, dtype) if is_number else item)
    return array


def length(items: Any) -> Any:
    return numbers.as_number(to_array(items).size(), dtypes.int64)


def get_item(items: Any, index: Any) -> Tensor:
    array = to_array(items)
    if type(index) is int:
        return array.read(index if index >= 0 else array.size() + index)
    index = numbers.cast(convert_to_tensor(index), dtypes.int32)
    return array.read(ops.SelectV2(index < 0, index + array.size(), index))


def _stack(values: Any, axis: int = 0, name: str | None = None) -> Tensor:
    stacked = to_array(values).stack()
    if axis == 0:
        return stacked
    if stacked.dims is None:
        refuse("the items of this list differ in rank, so it can be joined only along axis 0.")
    order = list(range(1, len(stacked.dims)))
    order.insert(range(len(stacked.dims))[axis], 0)
    return ops.Transpose(stacked, order, name=name)


def _concat(values: Any, axis: int, name: str | None = None) -> Tensor:
    if axis == 0:
        return to_array(values).concat()
    axis = axis - 1 if axis < 0 else axis
    stacked = _stack(values, axis)
    assert stacked.dims is not None
    axis %= len(stacked.dims)
    sizes = ops.Shape(stacked)
    joined = [sizes[:axis], [sizes[axis] * sizes[axis + 1]], sizes[axis + 2 :]]
    return ops.Reshape(stacked, ops.ConcatV2(joined, 0), name=name)


def add_up(inputs: Any, name: str | None = None) -> Tensor:
    return ops.Sum(_stack(inputs), 0, name=name)


def call_with(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call one of our functions with arguments among which there is a growing list."""
    name = function.__name__
    joiners: dict[str, Any] = {"stack": _stack, "concat": _concat, "add_n": add_up}
    if name in joiners:
        return joiners[name](*args, **kwargs)
    if args and growing_in(args[0]) is not None and name.startswith(_TAKE_A_LIST_AS_A_TENSOR):
        return function(_stack(args[0]), *args[1:], **kwargs)
    runs = map(growing_in, [*args, *kwargs.values()])
    refuse(next(run for run in runs if run is not None).problem)
