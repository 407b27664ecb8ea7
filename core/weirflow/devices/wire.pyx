"""Tensors as bytes, for sending between processes of the same byte order. Nothing is pickled.

A message is a head and its enclosures. The head is int64s and raw bytes: the number of the run,
that of the enclosures, the other fields of `Message`, and then the value. A tensor is its dtype,
rank and dims, and then its elements as they lie in memory. Strings come after their lengths, and
a list's items after its length and their indices. The elements of a large tensor are an enclosure
instead, which is sent from where it lies and used where it arrives.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from weirflow.runtime.abi cimport WF_MAX_RANK, WF_RESOURCE_EXHAUSTED, WF_STRING, WF_VARIANT
from weirflow.runtime.tensor cimport HOST, Tensor, byte_size, mutable_data, resize, view
from weirflow.runtime.values cimport Value, check, new_value

import numpy as np

from weirflow.ir.errors import DataLossError
from weirflow.runtime.list_items import items_of, list_of
from weirflow.runtime.values import from_numpy

cdef enum:
    ENCLOSED_BYTES = 1 << 14  # From here on, two copies cost more than one more MPI message.

cdef str GARBLED = "A message from another task makes no sense. Do all run the same weirflow?"


@cython.final
cdef class Writer:
    cdef bytearray head
    cdef Py_ssize_t size  # of what is written
    cdef list parts  # the head, and then the enclosures

    def __cinit__(self):
        self.head = bytearray(256)
        self.parts = [self.head]

    cdef int raw(self, const void* data, Py_ssize_t size) except -1:
        if self.size + size > len(self.head):
            PyByteArray_Resize(self.head, 2 * self.size + size)
        memcpy(PyByteArray_AS_STRING(self.head) + self.size, data, size)
        self.size += size
        return 0

    cdef int number(self, int64_t number) except -1:
        return self.raw(&number, sizeof(int64_t))

    cdef int numbers(self, object numbers) except -1:
        self.number(len(numbers))
        for number in numbers:
            self.number(number)
        return 0

    cdef int tensor(self, Value value) except -1:
        cdef Tensor* tensor = &value.tensor
        cdef int64_t size = byte_size(tensor)
        cdef Value enclosure
        self.number(tensor.dtype)
        self.number(tensor.rank)
        self.raw(tensor.dims, tensor.rank * sizeof(int64_t))
        if tensor.dtype == WF_VARIANT:
            length, present = items_of(value)
            self.number(length)
            self.numbers(present)
            for item in present.values():
                self.tensor(item)
        elif tensor.dtype == WF_STRING:
            strings = np.asarray(value).ravel().tolist()
            self.numbers([len(string) for string in strings])
            for string in strings:
                self.raw(<char*>string, len(string))
        elif size >= ENCLOSED_BYTES:
            enclosure = new_value()
            check(resize(&enclosure.tensor, WF_UINT8, 1, &size))
            check(view(&enclosure.tensor, tensor, 0))
            self.parts.append(np.asarray(enclosure))
        elif size:
            self.raw(tensor.data, size)
        return 0


def pack(int64_t run, int64_t says, int64_t fingerprint, int64_t key, tuple path, Value value):
    """The parts of a message, each a buffer of bytes."""
    cdef Writer writer = Writer()
    writer.number(run)
    writer.number(0)
    writer.number(says)
    writer.number(fingerprint)
    writer.number(key)
    writer.numbers(path)
    writer.number(value is not None)
    if value is not None:
        writer.tensor(value)
    PyByteArray_Resize(writer.head, writer.size)
    (<int64_t*>PyByteArray_AS_STRING(writer.head))[1] = len(writer.parts) - 1
    return writer.parts


@cython.final
cdef class Message:
    """Its first fields are read from the head at once, and the rest by `open`."""

    def __cinit__(self, int peer, Value head not None):
        self.peer, self.head, self.enclosures = peer, head, []
        self.run = self.number()
        self.missing = self.number()

    cdef int open(self) except -1:
        self.says = self.number()
        self.fingerprint = self.number()
        self.key = self.number()
        self.path = tuple(self.numbers())
        self.enclosures.reverse()
        self.value = self.tensor() if self.number() else None
        return 0

    cdef char* raw(self, int64_t size) except NULL:
        if not 0 <= size <= self.head.tensor.count - self.offset:
            raise DataLossError(GARBLED)
        self.offset += size
        return <char*>self.head.tensor.data + self.offset - size

    cdef int64_t number(self) except? -1:
        cdef int64_t number
        memcpy(&number, self.raw(sizeof(int64_t)), sizeof(int64_t))
        return number

    cdef list numbers(self):
        return [self.number() for _ in range(self.number())]

    cdef Value tensor(self):
        cdef int64_t dims[WF_MAX_RANK]
        cdef int64_t dtype = self.number(), rank = self.number(), size
        if not 0 <= rank <= WF_MAX_RANK:
            raise DataLossError(GARBLED)
        memcpy(dims, self.raw(rank * sizeof(int64_t)), rank * sizeof(int64_t))
        if dtype == WF_VARIANT:
            length = self.number()
            return list_of(length, {index: self.tensor() for index in self.numbers()})
        if dtype == WF_STRING:
            strings = [self.raw(size)[:size] for size in self.numbers()]
            shape = [dims[axis] for axis in range(rank)]
            return from_numpy(np.array(strings, object).reshape(shape))
        cdef Value enclosure, value = new_value()
        check(resize(&value.tensor, dtype, rank, dims))
        size = byte_size(&value.tensor)
        if size >= ENCLOSED_BYTES:
            enclosure = self.enclosures.pop()
            if enclosure.tensor.count != size:
                raise DataLossError(GARBLED)
            check(view(&value.tensor, &enclosure.tensor, 0))
        elif mutable_data(&value.tensor, HOST):
            memcpy(value.tensor.data, self.raw(size), size)
        else:
            check(WF_RESOURCE_EXHAUSTED)
        return value
