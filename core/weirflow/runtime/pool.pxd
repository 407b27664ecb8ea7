from libc.stdint cimport int64_t

from weirflow.runtime.abi cimport wf_range_function


cdef struct Task:
    void (*function)(Task*) noexcept nogil
    int64_t done  # atomic; the pool never touches the task after setting it


cdef int thread_count() noexcept nogil  # the caller included
cdef void parallel_for(
    int threads, int64_t count, double each, wf_range_function function, void* argument
) noexcept nogil
cdef bint try_submit(Task* task) noexcept nogil  # false if no worker is idle
cdef bint help_out() noexcept nogil  # join a parallel_for, if one is open; true if so
