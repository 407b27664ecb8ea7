"""Dtypes, shapes and arrays, to and from their messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from weirflow.formats.errors import InvalidGraphError
from weirflow.formats.messages import DATA_TYPE_NAMES, REF_OFFSET, TensorProto
from weirflow.formats.packing import read_varints, split_strings
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import Dims, as_dims, is_known

# A few listed values may stand for a whole tensor. One that is larger than a message could hold
# in full is refused, so that a small file cannot claim all memory.
MAX_REPEATED_BYTES = 2**31

# For each dtype, the field that lists its values and the NumPy type of what is listed.
_LISTS: dict[DType, tuple[str, Any]] = {
    dtypes.float16: ("half_val", np.uint16),
    dtypes.bfloat16: ("half_val", np.uint16),
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.int8: ("int_val", np.int8),
    dtypes.int16: ("int_val", np.int16),
    dtypes.int32: ("int_val", np.int32),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint8: ("int_val", np.uint8),
    dtypes.uint16: ("int_val", np.uint16),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool_: ("bool_val", np.bool_),
    dtypes.string: ("string_val", np.object_),
}


def read_dtype(number: int) -> DType:
    dtype = dtypes.BY_NUMBER.get(number) or dtypes.BY_NUMBER.get(number - REF_OFFSET)
    if dtype is None:
        raise InvalidGraphError(f"weirflow has no dtype {DATA_TYPE_NAMES.get(number, number)}.")
    return dtype


def read_dims(shape: Any) -> Dims:
    if shape.unknown_rank:
        return None
    return as_dims([None if dim.size == -1 else dim.size for dim in shape.dim])


def write_dims(dims: Dims, shape: Any) -> None:
    shape.SetInParent()
    if dims is None:
        shape.unknown_rank = True
    for size in dims or ():
        shape.dim.add(size=-1 if size is None else size)


def read_array(proto: Any) -> np.ndarray:
    """A TensorProto's value, perhaps read-only. Its sizes are checked before memory is taken."""
    dtype, dims = read_dtype(proto.dtype), read_dims(proto.tensor_shape)
    if dtype not in _LISTS:
        raise InvalidGraphError(f"A {dtype.name} tensor cannot be read from a message.")
    if not is_known(dims):
        raise InvalidGraphError("The shape of a stored tensor must be fully known.")
    count, content = math.prod(dims), proto.tensor_content
    what = f"A {dtype.name} tensor of shape {list(dims)}"
    if content and dtype is dtypes.string:
        return _unpack_strings(content, count, what).reshape(dims)
    if content:
        if len(content) != count * dtype.size:
            raise InvalidGraphError(
                f"{what} takes {count * dtype.size} bytes, but {len(content)} are stored."
            )
        if dtype is dtypes.bool_:  # Kernels rely on there being only zeros and ones.
            return (np.frombuffer(content, np.uint8) != 0).reshape(dims)
        return np.frombuffer(content, dtype.as_numpy_dtype).reshape(dims)
    listed = _listed_values(proto, dtype)
    if len(listed) == count:
        return listed.reshape(dims)
    if len(listed) > count:
        raise InvalidGraphError(f"{what} has {count} elements, but {len(listed)} are stored.")
    if count * dtype.size > MAX_REPEATED_BYTES:
        raise InvalidGraphError(f"{what} is over the limit of 2 GiB. Make it with a Fill node.")
    filler = listed[-1:] if len(listed) else np.array(b"" if dtype is dtypes.string else 0)
    array = np.empty(count, listed.dtype)
    array[: len(listed)], array[len(listed) :] = listed, filler
    return array.reshape(dims)


def _listed_values(proto: Any, dtype: DType) -> np.ndarray:
    field, stored = _LISTS[dtype]
    values = getattr(proto, field)[:]
    if dtype is dtypes.string:
        return np.array(values, object)
    if dtype.is_complex and len(values) % 2:
        raise InvalidGraphError("A complex tensor lists a real part without its imaginary part.")
    array = (
        np.array(values, np.int32).astype(stored) if dtype.size < 4 else np.array(values, stored)
    )
    return array.view(dtype.as_numpy_dtype)


def _unpack_strings(content: bytes, count: int, what: str) -> np.ndarray:
    """Packed strings are all the lengths, as varints, and then all the bytes."""
    try:
        lengths, start = read_varints(content, 0, count)
        return split_strings(content[start:], lengths)
    except ValueError:
        raise InvalidGraphError(
            f"{what} does not match the {len(content)} bytes that are stored."
        ) from None


def write_array(array: np.ndarray, proto: Any) -> None:
    """Fill an empty TensorProto. A string array holds bytes objects."""
    if array.nbytes >= 2**31:
        raise ValueError(
            f"A constant of shape {list(array.shape)} passes protobuf's limit of 2 GiB.\n"
            "Keep it in a variable, or feed it."
        )
    dtype = dtypes.as_dtype(array.dtype)
    proto.dtype = dtype.as_datatype_enum
    write_dims(array.shape, proto.tensor_shape)
    if dtype is dtypes.string or array.size <= 1:
        field, stored = _LISTS[dtype]
        flat = array.reshape(-1)
        getattr(proto, field).extend((flat if flat.dtype == stored else flat.view(stored)).tolist())
    else:
        proto.tensor_content = array.tobytes()


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array that a TensorProto holds."""
    return read_array(tensor).copy()


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """A TensorProto of these values. If `shape` asks for more, the last one is repeated.

    With `verify_shape` the values must have that very shape; with `allow_broadcast` they must
    be one value, or as many as it holds.
    """
    from weirflow.frontend.conversion import constant
    from weirflow.frontend.static_values import constant_value

    if verify_shape and allow_broadcast:
        raise ValueError("verify_shape and allow_broadcast cannot both be true.")
    if isinstance(values, TensorProto):
        return values
    array = np.asarray(constant_value(constant(values, dtype)))
    dims = array.shape if shape is None else as_dims(shape)
    if not is_known(dims):
        raise ValueError(f"The shape of a TensorProto must be fully known, but is {shape}.")
    count = math.prod(dims)
    if (verify_shape and dims != array.shape) or (allow_broadcast and array.size not in (1, count)):
        raise TypeError(f"Expected values of shape {list(dims)}, got {list(array.shape)}.")
    if array.size > count and array.ndim:
        raise ValueError(f"Shape {list(dims)} cannot hold {array.size} values.")
    if 1 < array.size < count:
        array = array.reshape(-1)[np.minimum(np.arange(count), array.size - 1)]
    proto = TensorProto()
    write_array(array.reshape(-1)[:count], proto)
    proto.ClearField("tensor_shape")
    write_dims(dims, proto.tensor_shape)
    return proto
