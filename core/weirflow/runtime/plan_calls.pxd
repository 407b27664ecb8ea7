from libc.stdint cimport int64_t

from weirflow.runtime.kernel cimport Code


cdef struct Pace:  # What a scheduler wants to know of a kernel that is a plan.
    int64_t cost  # atomic: nanoseconds that its last call took
    bint needs_python


cdef Pace* pace_of(Code* code) noexcept nogil  # NULL for any other kernel
