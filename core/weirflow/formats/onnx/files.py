"""Recognising ONNX files, and parsing them one weight at a time so that none is held twice."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from weirflow.formats.errors import UnreadableFileError

_IR_VERSION, _GRAPH = 1, 7  # Fields of ModelProto.
_INITIALIZER = 5  # A field of GraphProto.
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    """A field of a protobuf message, and where its tag, its content and its end are."""

    number: int
    kind: int
    start: int
    content: int
    end: int


def is_onnx_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as ONNX models do, with an IR version. It needs no `onnx` package."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(3)
    # A SavedModel starts with its schema version, 1, in the same field. ONNX's 1 and 2 are extinct.
    return len(head) == 3 and head[0] == _IR_VERSION << 3 | _VARINT and 3 <= head[1] < 128


def parse_model(file: BinaryIO) -> tuple[Any, Iterator[Any]]:
    """The ModelProto without its graph's initializers, and those, to be read while it is open."""
    import onnx

    outer, inner, weights = [], [], []
    for field in _fields(file, 0, file.seek(0, io.SEEK_END)):
        if (field.number, field.kind) != (_GRAPH, _DELIMITED):
            outer.append(_read(file, field.start, field.end))
            continue
        inner.append(b"")
        for part in _fields(file, field.content, field.end):
            if (part.number, part.kind) == (_INITIALIZER, _DELIMITED):
                weights.append(part)
            else:
                inner.append(_read(file, part.start, part.end))
    if not inner:
        raise _damaged("it has no graph")
    model = _parse(onnx.ModelProto(), b"".join(outer))
    _parse(model.graph, b"".join(inner))
    return model, (_parse(onnx.TensorProto(), _read(file, x.content, x.end)) for x in weights)


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        file.seek(start)
        number, kind = divmod(_varint(file), 8)
        if not number or kind not in (_VARINT, _DELIMITED, *_FIXED_SIZES):
            raise _damaged(f"byte {start} starts no field")
        value = _FIXED_SIZES.get(kind) or _varint(file)
        content = file.tell()
        stop = content if kind == _VARINT else content + value
        if stop > end:
            raise _damaged(f"the field at byte {start} runs past the end")
        yield _Field(number, kind, start, content, stop)
        start = stop


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise _damaged("a number has no end")


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _parse(message: Any, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        message.MergeFromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise _damaged(str(error)) from None
    return message


def _damaged(reason: str) -> UnreadableFileError:
    return UnreadableFileError(
        f"This is not an ONNX model, or it is cut short or damaged: {reason}."
    )
