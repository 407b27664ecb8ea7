"""Python numbers whose values are known only at run time, such as a loop's counter.

One is an ordinary tensor with the dtype that the number would convert to: bool, int32 or float32.
Its graph notes the *wide* tensor, bool, int64 or float64, that it was cast from. Operators in
converted code use that one, so that the number keeps Python's precision and takes on the dtype of
a tensor that it meets, as it does eagerly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from weirflow.frontend.autograph.values import check, refuse
from weirflow.frontend.conversion import constant
from weirflow.frontend.run_time_numbers import notes as notes
from weirflow.frontend.run_time_numbers import wide as wide
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops

WIDE = (dtypes.bool_, dtypes.int64, dtypes.float64)  # Each holds the values of those before it.
NARROW = dict(zip(WIDE, (dtypes.bool_, dtypes.int32, dtypes.float32), strict=True))
_OF_TYPE = dict(zip((bool, int, float), WIDE, strict=True))
PYTHON_TYPES = dict(zip(WIDE, (bool, int, float), strict=True))
_LOGICAL = {"and", "or", "xor", "iand", "ior", "ixor", "eq", "ne"}


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype is dtype else ops.Cast(tensor, DstT=dtype)


def as_number(tensor: Tensor, dtype: DType | None = None) -> Any:
    """A scalar tensor as a number of the wide dtype that is given, or that it has."""
    tensor = cast(tensor, dtype or tensor.dtype)
    if not isinstance(tensor, SymbolicTensor):
        return tensor.numpy().item()
    is_bool = tensor.dtype is dtypes.bool_
    narrow: Any = ops.Identity(tensor) if is_bool else cast(tensor, NARROW[tensor.dtype])
    notes(narrow)[narrow] = tensor
    return narrow


def wide_dtype(value: Any) -> DType | None:
    """The wide dtype of a Python or run-time number. None for any other value."""
    tensor = wide(value)
    return _OF_TYPE.get(type(value)) if tensor is None else tensor.dtype


def to_tensor(number: Any, dtype: DType) -> Tensor:
    """A Python or run-time number as a tensor of this dtype."""
    tensor = wide(number)
    if tensor is not None:
        return cast(tensor, dtype)
    return constant(int(number) if type(number) is bool and dtype is not WIDE[0] else number, dtype)


def check_fits(value: Any) -> None:
    """Fail at run time if this is a run-time integer that its own dtype can't hold."""
    tensor = wide(value)
    if tensor is not None and tensor.dtype is dtypes.int64:
        message = f"The Python integer made{at(value.op.origin)} is too large for an int32 tensor."
        check(ops.Equal(cast(value, dtypes.int64), tensor), f"{message} Use an int64 tensor.")


def check_all_fit(value: Any) -> None:
    """`check_fits` for an argument, which may be a list of numbers."""
    if isinstance(value, list | tuple):
        for item in value:
            check_all_fit(item)
    else:
        check_fits(value)


def to_bool(truth: Any) -> Tensor:
    """A result of `operators.truth` as a tensor."""
    return to_tensor(truth, dtypes.bool_) if wide_dtype(truth) else truth


def converts_to(number: DType, dtype: DType) -> bool:
    """Whether a number of this wide dtype may be combined with a tensor of that dtype."""
    if number is dtypes.bool_:
        return dtype is dtypes.bool_
    return dtype.is_floating or dtype.is_complex or (dtype.is_integer and number is dtypes.int64)


def combine(name: str, operator: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Apply an operator of which at least one operand is a run-time number."""
    a, b = (x.item() if isinstance(x, np.bool_ | np.int64 | np.float64) else x for x in (a, b))
    first, second = wide_dtype(a), wide_dtype(b)
    if first is not None and second is not None:
        least = WIDE[0 if name in _LOGICAL else 2 if name.endswith("truediv") else 1]
        if name.endswith("pow") and type(b) is int and b < 0:
            least = dtypes.float64
        dtype = max(first, second, least, key=WIDE.index)
        x, y = to_tensor(a, dtype), to_tensor(b, dtype)
        if name.endswith(("div", "mod")) and dtype.is_floating and (wide(b) is not None or b == 0):
            check(ops.NotEqual(y, 0), f"ZeroDivisionError{at(user_line())}: division by zero")
        return as_number(operator(x, y))
    number, other = (a, b) if first is not None else (b, a)
    kind = first or second
    assert kind is not None
    if isinstance(other, np.ndarray | np.generic):
        other = constant(other.astype(np.result_type(other, PYTHON_TYPES[kind]())))
    elif not isinstance(other, Operand):
        if name in ("eq", "ne") and isinstance(other, str | list | tuple | None):
            return name == "ne"
        if isinstance(other, str | list | tuple):
            refuse(
                f"a number that depends on a tensor is combined with a {type(other).__name__}.\n"
                "Use tensor operations, such as wf.tile or wf.strings.format."
            )
    if isinstance(other, Operand) and converts_to(kind, other.dtype):
        number = to_tensor(number, other.dtype)
    return operator(number, other) if first is not None else operator(other, number)
