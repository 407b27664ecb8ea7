"""Recognising ONNX files, and parsing them one weight at a time so that none is held twice."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from weirflow.formats.errors import UnreadableFileError

_IR_VERSION, _GRAPH = 1, 7  # Fields of ModelProto.
_INITIALIZER = 5  # A field of GraphProto.
_RAW_DATA = 9  # A field of TensorProto.
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    """A field of a protobuf message, and where its tag, its content and its end are."""

    number: int
    kind: int
    start: int
    content: int
    end: int


class Stored(NamedTuple):
    """Bytes that are still in an open file."""

    file: BinaryIO
    start: int
    size: int


def is_onnx_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as ONNX models do, with an IR version. It needs no `onnx` package."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(3)
    # A SavedModel starts with its schema version, 1, in the same field. ONNX's 1 and 2 are extinct.
    return len(head) == 3 and head[0] == _IR_VERSION << 3 | _VARINT and 3 <= head[1] < 128


def parse_model(file: BinaryIO) -> tuple[Any, Iterator[tuple[Any, Stored | None]]]:
    """The ModelProto without its graph's initializers, and those, to be read while the file is
    open. Each is a TensorProto and, apart from it, where its raw data is."""
    from weirflow.formats.onnx.standard import messages

    model, weights = messages.ModelProto(), []
    graphs = _parse_except(_GRAPH, model, file, 0, file.seek(0, io.SEEK_END))
    if not graphs:
        raise _damaged("it has no graph")
    for graph in graphs:
        weights += _parse_except(_INITIALIZER, model.graph, file, graph.content, graph.end)

    def initializer(field: _Field) -> tuple[Any, Stored | None]:
        tensor = messages.TensorProto()
        raw = _parse_except(_RAW_DATA, tensor, file, field.content, field.end)
        return tensor, Stored(file, raw[-1].content, raw[-1].end - raw[-1].content) if raw else None

    return model, map(initializer, weights)


def _parse_except(number: int, message: Any, file: BinaryIO, start: int, end: int) -> list[_Field]:
    """Fill in a message but for one field, and say where that is."""
    from google.protobuf.message import DecodeError

    left_out = [x for x in _fields(file, start, end) if (x.number, x.kind) == (number, _DELIMITED)]
    gaps = zip(
        [start, *[x.end for x in left_out]], [*[x.start for x in left_out], end], strict=True
    )
    try:
        message.MergeFromString(b"".join([_read(file, *gap) for gap in gaps]))
    except (DecodeError, UnicodeDecodeError) as error:
        raise _damaged(str(error)) from None
    return left_out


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


def _damaged(reason: str) -> UnreadableFileError:
    return UnreadableFileError(
        f"This is not an ONNX model, or it is cut short or damaged: {reason}."
    )
