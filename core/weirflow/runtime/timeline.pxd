from libc.stdint cimport int64_t

from weirflow.runtime.kernel cimport Kernel

cdef enum:
    MOST_LOOPS = 64  # Iteration numbers that an event can hold.


cdef struct Start:
    int64_t time
    int64_t covered  # nanoseconds that this thread's calls had accounted for by then


cdef class Timeline:
    cdef int64_t lock  # guards the fields below, and the totals of its probes
    cdef int64_t* words  # owned
    cdef int64_t used, capacity
    cdef int64_t calls_each, room  # events to keep for each probe, and that are left for all
    cdef int64_t probe_count
    cdef bint is_closed
    cdef readonly int64_t dropped
    cdef bint reserve(self, int64_t words) noexcept nogil


cdef class Probe(Kernel):
    cdef Timeline timeline
    cdef readonly int64_t number, calls, nanoseconds
    cdef void record(self, Start start, const int64_t* iterations, int depth) noexcept nogil


cdef Start begin() noexcept nogil
