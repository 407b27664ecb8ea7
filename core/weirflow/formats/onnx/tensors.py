"""ONNX's dtypes and stored tensors. Sizes are checked before memory is taken."""

from __future__ import annotations

import io
import math
import os
import stat
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.formats.errors import UnreadableFileError
from weirflow.formats.onnx.files import Stored
from weirflow.formats.onnx.graphs import Port
from weirflow.formats.onnx.standard import messages
from weirflow.formats.onnx.static import Tensor, frozen
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.shapes import MAX_RANK
from weirflow.runtime.values import from_file, from_numpy

MOST_SPARSE_BYTES = 1 << 30  # Dense tensors need no limit, since the file must hold them.

# By ONNX's number for each, from 1.
_DTYPES = """float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64
    complex64 complex128 bfloat16""".split()  # noqa: SIM905

# Where numbers that are not raw are listed, for the dtypes that need no decoding.
_LISTS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}
_LISTS |= dict.fromkeys(["int32", "int16", "int8", "uint16", "uint8", "bool"], "int32_data")


def dtype_of(number: int) -> DType:
    if 1 <= number <= len(_DTYPES):
        return as_dtype(_DTYPES[number - 1])
    names = {value: name for name, value in messages.TensorProto.DataType.items()}
    raise UnimplementedError(f"the dtype {names.get(number, number)} is not supported.")


def number_of(dtype: DType) -> int:
    return _DTYPES.index(dtype.name) + 1


def read_port(name: str, declared: Any) -> Port:
    """What a TypeProto says."""
    kind = declared.WhichOneof("value")
    if kind is None:
        return Port(name)
    if kind == "optional_type":
        return read_port(name, declared.optional_type.elem_type)._replace(is_optional=True)
    if kind == "sequence_type":
        item = read_port(name, declared.sequence_type.elem_type)
        if not item.is_sequence and not item.is_optional:
            return item._replace(is_sequence=True)
    if kind != "tensor_type":
        raise UnimplementedError(f"the {kind} of {name!r} is not supported.")
    tensor = declared.tensor_type
    shape = tuple(map(_declared_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    try:
        return Port(name, dtype_of(tensor.elem_type) if tensor.elem_type else None, shape)
    except UnimplementedError as error:
        raise UnimplementedError(f"ONNX value {name!r}: {error.message}") from None


def _declared_size(dim: Any) -> int | str | None:
    is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
    return dim.dim_value if is_fixed else dim.dim_param or None


def read_tensor(proto: Any, folder: Path | None, raw: Stored | None = None) -> Tensor:
    """A TensorProto's value. `raw` is its raw data, if that was left apart. External data is looked
    for in `folder`, and nowhere else."""
    try:
        dtype = dtype_of(proto.data_type)
    except UnimplementedError as error:
        raise UnimplementedError(f"ONNX tensor {proto.name!r}: {error.message}") from None
    try:
        dims = _checked_dims(proto.dims)
        if dtype.name == "string":
            return frozen(np.array(list(proto.string_data), object).reshape(dims), dtype)
        if proto.data_location == messages.TensorProto.EXTERNAL:
            size = math.prod(dims) * dtype.size
            path, offset = _find_external(proto, folder, size)
            with open(path, "rb") as file:
                return _read_raw(Stored(file, offset, size), dtype, dims)
        if raw is None and proto.HasField("raw_data"):
            data = proto.raw_data
            raw = Stored(io.BytesIO(data), 0, len(data))
        return _read_listed(proto, dtype, dims) if raw is None else _read_raw(raw, dtype, dims)
    except (OSError, OverflowError, TypeError, ValueError) as error:
        raise UnreadableFileError(f"ONNX tensor {proto.name!r} can't be read: {error}") from None


def _read_raw(raw: Stored, dtype: DType, dims: tuple[int, ...]) -> Tensor:
    if raw.size != math.prod(dims) * dtype.size:
        raise ValueError(f"its {raw.size} bytes are not {dtype.name} of shape {list(dims)}")
    raw.file.seek(raw.start)
    if dtype.is_bool:  # Any byte but zero is true.
        return from_numpy((np.frombuffer(raw.file.read(raw.size), np.uint8) != 0).reshape(dims))
    return from_file(raw.file, dtype, dims)


def _read_listed(proto: Any, dtype: DType, dims: tuple[int, ...]) -> Tensor:
    if field := _LISTS.get(dtype.name):
        numbers = np.array(getattr(proto, field)).astype(dtype.as_numpy_dtype)
        return from_numpy(numbers.reshape(dims))
    import onnx

    return frozen(onnx.numpy_helper.to_array(proto))


def read_sparse_tensor(proto: Any, folder: Path | None) -> Tensor:
    """A SparseTensorProto's value, made dense."""
    values, indices = (np.asarray(read_tensor(x, folder)) for x in (proto.values, proto.indices))
    try:
        dims = _checked_dims(proto.dims)
        if math.prod(dims) * values.itemsize > MOST_SPARSE_BYTES:
            raise ValueError(f"made dense, it is past the limit of {MOST_SPARSE_BYTES} bytes")
        dense = (
            np.full(dims, b"", object) if values.dtype == object else np.zeros(dims, values.dtype)
        )
        flat = np.ravel_multi_index(tuple(indices.T), dims) if indices.ndim == 2 else indices
        dense.reshape(-1)[flat] = values
    except (IndexError, TypeError, ValueError) as error:
        name = proto.values.name
        raise UnreadableFileError(f"ONNX sparse tensor {name!r} can't be read: {error}") from None
    return from_numpy(dense)


def _checked_dims(dims: Any) -> tuple[int, ...]:
    if len(dims) > MAX_RANK or any(size < 0 for size in dims):
        raise ValueError(f"it has a negative size, or more than {MAX_RANK} axes")
    return tuple(dims)


def _find_external(proto: Any, folder: Path | None, size: int) -> tuple[Path, int]:
    where = {entry.key: entry.value for entry in proto.external_data}
    location = where.get("location", "")
    if folder is None:
        raise ValueError(f"its data is in the file {location!r}, so load the model by its path")
    path = Path(os.path.realpath(folder / location))
    if os.path.isabs(location) or not path.is_relative_to(os.path.realpath(folder)):
        raise ValueError(
            f"its data, {location!r}, is outside the model's folder. Put the file itself, and not "
            "a link to it, beside the model"
        )
    status, offset = path.stat(), int(where.get("offset", 0))
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"its data, {location!r}, is not a regular file")
    if int(where.get("length", size)) != size or not 0 <= offset <= status.st_size - size:
        raise ValueError(f"{location!r} does not hold its {size} bytes at offset {offset}")
    return path, offset
