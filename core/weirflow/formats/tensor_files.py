"""Named arrays in a safetensors file, with a format, a version and a checksum.

docs/formats.md specifies the layout.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from weirflow.formats.errors import UnreadableFileError
from weirflow.formats.files import open_regular, replacing
from weirflow.formats.packing import split_strings
from weirflow.ir import dtypes

VERSION = 1
MAX_HEADER_BYTES = 100_000_000  # The limit that safetensors itself sets.

# The checksum comes first, so that it is at a fixed place and can cover all that follows.
_OPENING = b'{"__metadata__":{"crc32":"'
_CODES = {
    "bool": "BOOL", "float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64",
    "int8": "I8", "int16": "I16", "int32": "I32", "int64": "I64",
    "uint8": "U8", "uint16": "U16", "uint32": "U32", "uint64": "U64",
}  # fmt: skip
_DTYPES = {code: dtypes.as_dtype(name) for name, code in _CODES.items()}
_COMPLEX = {"complex64": np.float32, "complex128": np.float64}


class TensorFile(NamedTuple):
    """`notes` is what the writer had to say beside the arrays, as JSON values."""

    arrays: dict[str, np.ndarray]
    notes: dict[str, Any]


@contextlib.contextmanager
def reading(path: str, what: str) -> Iterator[None]:
    """Report whatever goes wrong with a file's contents as an UnreadableFileError."""
    try:
        yield
    except UnreadableFileError:
        raise
    except RecursionError:
        raise UnreadableFileError(
            f"Cannot read {path} as {what}: it is nested too deeply."
        ) from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if hasattr(error, "error_code"):  # One of ours, which says what is wrong.
            raise
        problem = str(error) if type(error) is ValueError else f"it is malformed ({error!r:.200})"
        raise UnreadableFileError(f"Cannot read {path} as {what}: {problem.rstrip('.')}.") from None


def kind_of_file(start: bytes) -> str | None:
    """What a file of ours says that it is, given its first hundred bytes. None for other files."""
    match = re.match(re.escape(_OPENING) + rb'.{8}","format":"weirflow\.(\w+)"', start[8:])
    return match[1].decode() if match else None


def write_tensor_file(path: str, kind: str, contents: TensorFile) -> None:
    """Write the file whole and synced, or leave the old one as it is."""
    stored, packed = {}, {}
    for name, array in contents.arrays.items():
        if name == "__metadata__":
            raise ValueError("The name '__metadata__' is reserved. Use another.")
        dtype = dtypes.as_dtype(array.dtype).name
        stored[name] = array if dtype in _CODES else _pack(array, dtype)
        if dtype not in _CODES:
            packed[name] = {"dtype": dtype, "shape": array.shape}
    notes = {key: json.dumps(x) for key, x in {**contents.notes, "packed": packed}.items()}
    header: dict[str, Any] = {
        "__metadata__": {"crc32": "0" * 8, "format": f"weirflow.{kind}", "version": str(VERSION)}
        | notes
    }
    blocks, end = [], 0
    for name in sorted(stored, key=lambda name: -stored[name].itemsize):  # So each is aligned.
        array = stored[name]
        code, span = _CODES[dtypes.as_dtype(array.dtype).name], [end, end := end + array.nbytes]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": span}
        blocks.append(np.ravel(array).view(np.uint8).data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"The names and notes for {path} pass the limit of 100 MB.")
    blocks.insert(0, memoryview(text)[len(_OPENING) + 8 :])
    checksum = 0
    for block in blocks:
        checksum = zlib.crc32(block, checksum)
    with replacing(path) as file:
        file.writelines([len(text).to_bytes(8, "little"), _OPENING, b"%08x" % checksum, *blocks])


def _pack(array: np.ndarray, dtype: str) -> np.ndarray:
    """Complex numbers as pairs; strings as all their lengths and then all their bytes."""
    flat = np.ravel(array)
    if dtype in _COMPLEX:
        return flat.view(_COMPLEX[dtype]).reshape(*array.shape, 2)
    lengths = np.array([len(item) for item in flat], "<u8")
    return np.frombuffer(lengths.tobytes() + b"".join(flat), np.uint8)


def read_tensor_file(path: str, *kinds: str) -> TensorFile:
    """The contents of a file of one of these kinds. It takes no more memory than its size."""
    with reading(path, f"a {kinds[0].replace('_', ' ')}"), open_regular(path) as file:
        size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
        if file.read(len(_OPENING)) != _OPENING:
            raise ValueError("it is damaged, or weirflow did not write it")
        if not len(_OPENING) + 8 < length <= min(size - 8, MAX_HEADER_BYTES):
            raise ValueError("it is cut short or damaged")
        checksum, rest = file.read(8), file.read(length - len(_OPENING) - 8)
        data = np.empty(size - 8 - length, np.uint8)
        file.readinto(data.data)
        if checksum != b"%08x" % zlib.crc32(data.data, zlib.crc32(rest)):
            raise ValueError("it is cut short or damaged, since its checksum does not match")
        header = json.loads(_OPENING + checksum + rest)
        metadata = header.pop("__metadata__")
        del metadata["crc32"]
        if (found := metadata.pop("format").removeprefix("weirflow.")) not in kinds:
            raise ValueError(f"it is a {found.replace('_', ' ')}")
        if (version := int(metadata.pop("version"))) > VERSION:
            raise ValueError(f"its format is version {version}, which needs a newer weirflow")
        notes = {key: json.loads(text) for key, text in metadata.items()}
        arrays = _arrays(header, data)
        for name, original in notes.pop("packed").items():
            arrays[name] = _unpack(arrays[name], **original)
        return TensorFile(arrays, notes)


def _arrays(header: Mapping[str, Any], data: np.ndarray) -> dict[str, np.ndarray]:
    arrays, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape, (start, end) = _DTYPES[entry["dtype"]], entry["shape"], entry["data_offsets"]
        if (
            start != position
            or not start <= end <= len(data)
            or end - start != _count(shape) * dtype.size
        ):
            raise ValueError(f"the size of {name!r} does not match the bytes that are stored")
        block, position = data[start:end], end
        # Kernels rely on a bool being only zero or one.
        flat = block != 0 if dtype.is_bool else block.view(dtype.as_numpy_dtype)
        arrays[name] = flat.reshape(shape)
    if position != len(data):
        raise ValueError("it has bytes that belong to no tensor")
    return arrays


def _count(shape: list[int]) -> int:
    if len(shape) > 64 or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise ValueError(f"{shape!r:.80} is not a shape")
    return math.prod(shape)


def _unpack(array: np.ndarray, dtype: str, shape: list[int]) -> np.ndarray:
    count = _count(shape)
    if dtype != "string":
        pairs = array.astype(_COMPLEX[dtype], casting="no", copy=False)
        return np.ravel(pairs).view(dtype).reshape(shape)
    data = array.tobytes()
    lengths = np.frombuffer(data, "<u8", count).tolist()
    return split_strings(data[8 * count :], lengths).reshape(shape)
