"""Tensors as bytes, for sending between processes of the same byte order. Nothing is pickled.

A tensor is its dtype, rank and dims, and then its elements as they lie in memory. Strings come
after their lengths, and a list's items after its length and their indices. Numbers are int64, and
every part is padded to a multiple of 16 bytes.
"""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from weirflow.ir import dtypes
from weirflow.runtime.list_items import items_of, list_of
from weirflow.runtime.values import EagerTensor, from_numpy

_ALIGNMENT = 16


class Writer:
    def __init__(self) -> None:
        self._parts: list[Any] = []

    def numbers(self, *numbers: int) -> None:
        self.raw(struct.pack(f"{len(numbers)}q", *numbers))

    def raw(self, data: Any) -> None:
        self._parts += (data, bytes(-len(data) % _ALIGNMENT))

    def text(self, data: bytes) -> None:
        self.numbers(len(data))
        self.raw(data)

    def tensor(self, value: EagerTensor) -> None:
        dtype, dims = value.dtype, value.dims
        self.numbers(dtype.as_datatype_enum, len(dims))
        self.numbers(*dims)
        if dtype is dtypes.variant:
            length, present = items_of(value)
            self.numbers(length, len(present))
            self.numbers(*present)
            for item in present.values():
                self.tensor(item)
        elif dtype is dtypes.string:
            strings = np.asarray(value).ravel().tolist()
            self.numbers(*map(len, strings))
            self.raw(b"".join(strings))
        else:
            self.raw(np.asarray(value).reshape(-1).view(np.uint8).data)

    def joined(self) -> bytes:
        return b"".join(self._parts)


class Reader:
    """Reads what a `Writer` wrote, in the same order. Large tensors share the message's memory."""

    def __init__(self, message: np.ndarray) -> None:
        self._message, self._offset = message, 0

    def numbers(self, count: int) -> tuple[int, ...]:
        numbers = struct.unpack_from(f"{count}q", self._message.data, self._offset)
        self._offset += 8 * (count + count % 2)
        return numbers

    def raw(self, size: int) -> np.ndarray:
        data = self._message[self._offset : self._offset + size]
        self._offset += size + -size % _ALIGNMENT
        return data

    def text(self) -> bytes:
        return self.raw(*self.numbers(1)).tobytes()

    def tensor(self) -> EagerTensor:
        number, rank = self.numbers(2)
        dtype, dims = dtypes.BY_NUMBER[number], self.numbers(rank)
        if dtype is dtypes.variant:
            length, count = self.numbers(2)
            return list_of(length, {index: self.tensor() for index in self.numbers(count)})
        if dtype is dtypes.string:
            ends = np.cumsum([0, *self.numbers(math.prod(dims))]).tolist()
            data = self.raw(ends[-1]).tobytes()
            strings = [data[start:end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
            return from_numpy(np.array(strings, object).reshape(dims))
        elements = self.raw(math.prod(dims) * dtype.size).view(dtype.as_numpy_dtype)
        return from_numpy(elements.reshape(dims), True)
