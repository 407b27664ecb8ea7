"""Anything that can stand for a tensor, as a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from weirflow.frontend.literals import from_literal
from weirflow.frontend.run_time_numbers import wide, widens_to
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import as_dims, format_dims, is_known
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime import values
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor


class DTypeMismatch(InvalidArgumentError, TypeError, ValueError):
    """A tensor has another dtype than is needed. TensorFlow raises any of these classes for it."""


def is_tensor(x: Any) -> bool:
    """Whether this is a tensor, a variable or `IndexedSlices`."""
    return isinstance(x, Operand)


def operands_in(value: Any) -> Iterator[Operand]:
    """The tensors and variables in a value or in its nested lists."""
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        for item in value:
            yield from operands_in(item)


def leading_operand(values: Iterable[Any]) -> Operand | None:
    """The tensor among these values whose dtype Python numbers take, if there is any tensor."""
    number = None
    for value in values:
        for operand in operands_in(value):
            if wide(operand) is None:
                return operand
            if number is None or operand.dtype.is_floating:
                number = operand
    return number


def convert_to_tensor(
    value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """A tensor for a tensor, variable, array, Python value, or nested list of those.

    A tensor must have `dtype` already. `dtype_hint` is used only if the value fits it.
    """
    if dtype is not None:
        dtype = as_dtype(dtype)
    if not isinstance(value, Tensor):
        first = leading_operand([value])
        if first is None:
            hint = None if dtype_hint is None else as_dtype(dtype_hint)
            return _placed(from_literal(value, dtype, hint), name)
        if first is value:
            value = value._as_tensor()
        else:
            items = [convert_to_tensor(item, dtype or first.dtype) for item in value]
            value = ops.Pack(items, name=name)
    if dtype is not None and value.dtype is not dtype:
        if widens_to(value, dtype):
            return ops.Cast(wide(value), DstT=dtype)
        raise DTypeMismatch(
            f"A {dtype.name} tensor is needed{at(user_line())}, but this one is "
            f"{value.dtype.name}. Convert it with wf.cast."
        )
    return value


def convert_together(*values: Any, dtype_hint: Any = None) -> list[Tensor]:
    """Tensors for values that belong together: Python ones take the others' dtype."""
    first = leading_operand(values)
    dtype = common_literal_dtype(values, dtype_hint) if first is None else first.dtype
    return [convert_beside(value, dtype) for value in values]


def convert_beside(value: Any, dtype: DType | None) -> Tensor:
    """A tensor for a value beside tensors of this dtype: numbers take it, tensors keep theirs."""
    operand = leading_operand([value])
    adapts = operand is None or (dtype is not None and widens_to(operand, dtype))
    return convert_to_tensor(value, dtype if adapts else None)


def common_literal_dtype(values: Any, hint: Any = None) -> DType | None:
    """The dtype for several values that hold no tensor: an array's, or the widest of theirs."""
    arrays = [value for value in values if isinstance(value, np.ndarray | np.generic)]
    hint = None if hint is None else as_dtype(hint)
    tensors = [from_literal(value, None, hint) for value in arrays[:1] or values]
    found = [tensor.dtype for tensor in tensors if 0 not in tensor.dims or arrays] or [
        tensor.dtype for tensor in tensors
    ]
    return max(found, key=lambda t: (t.is_complex, t.is_floating, t.size), default=None)


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str = "Const") -> Tensor:
    """A tensor with a copy of the value. A single element fills `shape`; more are reshaped."""
    dtype = None if dtype is None else as_dtype(dtype)
    if not all(isinstance(operand, EagerTensor) for operand in operands_in(value)):
        tensor = convert_to_tensor(value, dtype, name=name)
        return tensor if shape is None else ops.Reshape(tensor, as_dims(shape))
    if isinstance(value, np.ndarray) and dtype and dtype.is_integer and value.dtype.kind == "f":
        value = np.trunc(value)
    if isinstance(value, EagerTensor):
        result: Any = convert_to_tensor(value, dtype)
    else:
        result = from_literal(value, dtype)
    return _placed(result if shape is None else _filled(result, shape), name)


def _filled(tensor: EagerTensor, shape: Any) -> EagerTensor:
    dims, array = as_dims(shape), np.asarray(tensor)
    if not is_known(dims) or array.size not in (1, math.prod(dims)):
        raise TypeError(f"{array.size} values do not fill the shape {format_dims(dims)}.")
    if array.size == 1:
        return values.from_numpy(np.broadcast_to(array.reshape(()), dims))
    return values.from_numpy(array.reshape(dims))


def _placed(value: EagerTensor, name: str | None) -> Tensor:
    state = current()
    if state.graph is not None:
        return state.graph.add_constant(value, name)
    if state.gpu is None:
        return value
    from weirflow.devices.cuda.eager import placed

    return placed(value)
