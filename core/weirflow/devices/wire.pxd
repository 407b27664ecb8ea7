from libc.stdint cimport int64_t

from weirflow.runtime.values cimport Value


cdef extern from "weirflow.h":
    enum:
        WF_UINT8


cdef class Message:
    cdef readonly int peer  # its sender
    cdef readonly int64_t run, says, fingerprint, key
    cdef readonly tuple path
    cdef readonly Value value  # or None
    cdef Value head  # of bytes, as each enclosure is
    cdef list enclosures
    cdef int64_t missing  # enclosures that have yet to come
    cdef int64_t offset  # in `head`, of what is read next

    cdef int open(self) except -1  # once none is missing
    cdef char* raw(self, int64_t size) except NULL
    cdef int64_t number(self) except? -1
    cdef list numbers(self)
    cdef Value tensor(self)
