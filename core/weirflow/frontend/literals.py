"""Python values and NumPy arrays as eager tensors, by TensorFlow's rules for dtypes."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import MAX_RANK, TensorShape
from weirflow.runtime import values
from weirflow.runtime.values import EagerTensor

_INT32 = range(-(2**31), 2**31)
_TOO_DEEP = f"a tensor has at most {MAX_RANK} axes"


def from_literal(
    value: Any, dtype: DType | None = None, hint: DType | None = None, *, borrow: bool = False
) -> EagerTensor:
    """A tensor of `dtype`; without one, of `hint` if the value fits it, or else of its own."""
    if type(value) is float or type(value) is int:
        natural = dtypes.float32 if type(value) is float else dtypes.int32
        if (tensor := values.from_scalar(value, dtype or hint or natural)) is not None:
            return tensor
        if (wanted := dtype or hint) and wanted.is_floating:
            value = float(value)  # An integer need not fit in 64 bits then.
    if hasattr(value, "__cuda_array_interface__") and not isinstance(value, EagerTensor):
        from weirflow.devices.cuda.exchange import import_copy

        value = import_copy(value)
        if dtype is None or dtype is value.dtype:
            return value
    wanted = dtype or hint
    array, is_typed = _as_array(value, wanted is not None and wanted.is_floating)
    if dtype is None and hint is not None:
        try:
            return values.from_numpy(_cast(array, hint, value, is_typed), borrow)
        except (TypeError, ValueError):
            pass
    if dtype is None:
        dtype = _own_dtype(value, array, is_typed)
    return values.from_numpy(_cast(array, dtype, value, is_typed), borrow)


def _as_array(value: Any, for_floats: bool) -> tuple[np.ndarray, bool]:
    """The value as an array, and whether that dtype was the value's own and not NumPy's guess."""
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"The shape {value} is partly unknown. Use wf.shape(x) for a tensor.")
        return np.array(value.as_list(), np.int32), True
    try:
        array = np.asarray(value)
    except UnicodeError:  # Text, and bytes that are not ASCII.
        array = np.array(value, object)
    except ValueError as error:
        cause = _TOO_DEEP if "maximum number of dim" in str(error) else "its rows differ in length"
        raise ValueError(f"Cannot convert {reprlib.repr(value)} to a tensor: {cause}.") from None
    if array.dtype.kind in "SU" and not isinstance(value, np.ndarray):
        array = np.array(value, object)  # NumPy's own strings lose trailing zero bytes.
    if array.dtype == np.float64 and type(value) in (list, tuple) and (array >= 2.0**63).any():
        whole = np.array(value, object)  # NumPy makes floats of an int64 beside a uint64.
        if all(type(item) is int and item >= 0 for item in whole.flat):
            array = whole.astype(np.uint64)
    if array.dtype.kind == "O":
        array = _from_objects(array, value, for_floats)
        if array.dtype.kind == "O":
            return array, True
    first = _first_item(value)
    return array, hasattr(first, "dtype") or hasattr(first, "__array__")


def _first_item(value: Any) -> Any:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _from_objects(array: np.ndarray, value: Any, for_floats: bool) -> np.ndarray:
    strangers = [item for item in array.flat if not isinstance(item, str | bytes)]
    if not strangers:
        return array
    if len(strangers) == array.size and all(isinstance(x, int | float) for x in strangers):
        if (plain := np.array(array.tolist())).dtype.kind != "O":
            return plain
        if for_floats or any(isinstance(x, float) for x in strangers):
            return array.astype(np.float64)
        raise ValueError(f"Cannot convert {reprlib.repr(value)} to a tensor: it exceeds 64 bits.")
    odd = next((item for item in strangers if not isinstance(item, int | float)), strangers[0])
    raise ValueError(
        f"Cannot convert {reprlib.repr(value)} to a tensor, because of the {type(odd).__name__}. "
        "A tensor holds numbers, booleans or strings, all of one kind."
    )


def _own_dtype(value: Any, array: np.ndarray, is_typed: bool) -> DType:
    """In a list the first item decides, and NumPy's integers count as Python's."""
    first = _first_item(value)
    if first is not value and isinstance(first, np.ndarray | np.generic):
        if first.dtype.kind == array.dtype.kind == "f":
            return dtypes.as_dtype(first.dtype)
        if first.dtype.kind in "iu":
            return _natural_dtype(array)
    return dtypes.as_dtype(array.dtype) if is_typed else _natural_dtype(array)


def _natural_dtype(array: np.ndarray) -> DType:
    if array.dtype.kind in "iu":
        fits = not array.size or (int(array.min()) in _INT32 and int(array.max()) in _INT32)
        if fits:
            return dtypes.int32
        return dtypes.uint64 if array.dtype == np.uint64 else dtypes.int64
    return dtypes.float32 if array.dtype.kind == "f" else dtypes.as_dtype(array.dtype)


def _cast(array: np.ndarray, dtype: DType, value: Any, is_typed: bool) -> np.ndarray:
    """The array in that dtype. Floats may round; nothing else may change a value."""
    own = dtypes.as_dtype(array.dtype)
    if own is dtype:
        return array
    if not array.size and dtype.is_numpy_compatible:
        return np.empty(array.shape, dtype.as_numpy_dtype)
    to_whole = dtype.is_integer or dtype.is_bool
    if (
        dtypes.string in (own, dtype)
        or not dtype.is_numpy_compatible
        or (own.is_complex and not dtype.is_complex)
        or (own.is_floating and to_whole and not is_typed)
    ):
        raise TypeError(f"Cannot convert {reprlib.repr(value)} to a tensor of {dtype.name}.")
    with np.errstate(all="ignore"):
        result = array.astype(dtype.as_numpy_dtype)
        if to_whole and not np.array_equal(result, array):
            raise (ValueError if own.is_integer else TypeError)(
                f"Cannot convert {reprlib.repr(value)} to a tensor of {dtype.name}, which cannot "
                "hold it. Use a wider dtype, or wf.cast if the loss is meant."
            )
    return result
