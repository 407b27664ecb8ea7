# Around a run, with the GIL. `stop_catching` takes what `start_catching` returned.
cdef bint start_catching() except -1
cdef void stop_catching(bint has_started) noexcept

cdef int raise_caught() except -1
