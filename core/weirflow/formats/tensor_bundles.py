"""TensorFlow's checkpoints: `PREFIX.index`, a sorted table of entries, and `PREFIX.data-*`."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.formats.crc32c import masked_crc32c
from weirflow.formats.files import open_regular
from weirflow.formats.model_messages import (
    BundleEntryProto,
    BundleHeaderProto,
    TrackableObjectGraph,
    parse,
)
from weirflow.formats.packing import read_varints, split_strings
from weirflow.formats.tensor_files import reading
from weirflow.formats.tensor_protos import read_dims, read_dtype
from weirflow.ir import dtypes
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.shapes import is_known
from weirflow.ir.specs import Kind

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
MAX_KEY_BYTES = 4096
_MAGIC, _FOOTER_BYTES = bytes.fromhex("57fb808b247547db"), 48
_WHAT = "a TensorFlow checkpoint"


def _block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of one block. Each key reuses the start of the one before."""
    block, trailer = table[offset : offset + size], table[offset + size : offset + size + 5]
    checksum = int.from_bytes(trailer[1:], "little")
    if len(trailer) < 5 or masked_crc32c(block + trailer[:1]) != checksum:
        raise ValueError("it is cut short or damaged, since a checksum does not match")
    if trailer[0]:
        raise ValueError("its index is compressed, which is not supported")
    end, position, key = size - 4 - 4 * int.from_bytes(block[-4:], "little"), 0, b""
    while position < end:
        (shared, own, length), position = read_varints(block, position, 3)
        if shared > len(key) or shared + own > MAX_KEY_BYTES or position + own + length > end:
            raise ValueError(f"an entry is damaged, or its name is over {MAX_KEY_BYTES} bytes")
        key = key[:shared] + block[position : position + own]
        position += own + length
        yield key, block[position - length : position]


def _table(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise ValueError("it is cut short, damaged, or some other kind of file")
    (_, _, offset, size), _ = read_varints(table, len(table) - _FOOTER_BYTES, 4)
    reached = 0
    for _, handle in _block(table, offset, size):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < reached:
            raise ValueError("its blocks overlap")
        reached = offset + size + 1
        yield from _block(table, offset, size)


class TensorBundle:
    """Reads the index at once, and each tensor when it is asked for."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        with reading(f"{prefix}.index", _WHAT), open_regular(f"{prefix}.index") as file:
            values = dict(_table(file.read()))
            header = parse(BundleHeaderProto, values.pop(b""))
            if header.endianness:
                raise ValueError("it is big-endian, which is not supported")
            self._shards = header.num_shards
            entries = {key: parse(BundleEntryProto, value) for key, value in values.items()}
            self._entries = {key.decode(): x for key, x in entries.items() if key[:1] != b"\0"}
            self._parts = {key: x for key, x in entries.items() if key[:1] == b"\0"}
            spans = sorted((x.shard_id, x.offset, x.size) for x in entries.values() if x.size)
            if any(a[0] == b[0] and a[1] + a[2] > b[1] for a, b in itertools.pairwise(spans)):
                raise ValueError("its tensors overlap")

    def names(self) -> list[str]:
        return list(self._entries)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def kind(self, name: str) -> Kind:
        with reading(self._prefix, _WHAT):
            entry = self._entries[name]
            return Kind(read_dtype(entry.dtype), read_dims(entry.shape))

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._entries[name]
        with reading(self._prefix, _WHAT):
            return self._joined(name, entry) if entry.slices else self._read(name, entry)

    def _read(self, name: str, entry: Any) -> np.ndarray:
        dtype, dims = read_dtype(entry.dtype), read_dims(entry.shape)
        if not dtype.is_numpy_compatible:
            raise UnimplementedError(f"{name!r} is a {dtype.name} tensor, which cannot be read.")
        with open_regular(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._shards:05}") as file:
            room = os.fstat(file.fileno()).st_size - entry.offset
            if not is_known(dims) or entry.offset < 0 or not 0 <= entry.size <= room:
                raise ValueError(f"it is cut short or damaged at {name!r}")
            file.seek(entry.offset)
            data = checked = file.read(entry.size)
        if dtype is dtypes.string:  # Its lengths, a checksum of those, and its bytes.
            lengths, start = read_varints(data, 0, math.prod(dims))
            checked = np.array(lengths, "<u4").tobytes() + data[start:]
        if masked_crc32c(memoryview(checked)) != entry.crc32c:
            raise ValueError(f"{name!r} is damaged, since its checksum does not match")
        if dtype is dtypes.string:
            return split_strings(data[start + 4 :], lengths).reshape(dims)
        if len(data) != math.prod(dims) * dtype.size:
            raise ValueError(f"the size of {name!r} does not match the bytes that are stored")
        if dtype.is_bool:
            return (np.frombuffer(data, np.uint8) != 0).reshape(dims)
        return np.frombuffer(data, dtype.as_numpy_dtype).reshape(dims)

    def _joined(self, name: str, entry: Any) -> np.ndarray:
        """A partitioned variable. The keys of its parts sort in the order of their places."""
        start = b"\0" + name.encode() + b"\0\1"
        parts = [
            self._read(name, x) for key, x in sorted(self._parts.items()) if key.startswith(start)
        ]
        dims: Any = read_dims(entry.shape)
        axes = {i for x in parts for i, size in enumerate(x.shape) if size != dims[i]}
        if len(axes) > 1:
            raise UnimplementedError(f"{name!r} is partitioned along several axes.")
        if (whole := np.concatenate(parts, max(axes, default=0))).shape != dims:
            raise ValueError(f"parts of {name!r} are missing")
        return whole

    def objects(self) -> list[dict[str, int] | str] | None:
        """For each object that was saved, its children by name or, for a variable, its key.
        None if the tensors were saved by name alone."""
        if OBJECT_GRAPH not in self:
            return None
        with reading(self._prefix, _WHAT):
            return [
                next((x.checkpoint_key for x in node.attributes if x.name == "VARIABLE_VALUE"), "")
                or {child.local_name: child.node_id for child in node.children}
                for node in parse(TrackableObjectGraph, self[OBJECT_GRAPH].item()).nodes
            ]
