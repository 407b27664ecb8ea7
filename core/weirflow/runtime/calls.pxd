from weirflow.runtime.context cimport Call, Prepared

cdef enum:
    SITE_SIZE = 8
    DEAR = 20_000  # nanoseconds: worth another thread, or letting go of the GIL


cdef struct Site:  # The last few Prepared of one node. One thread at a time may use it.
    Prepared* recent[SITE_SIZE]
    int latest
    bint packs_invariants  # some of them hold on to an input that may change


# A call goes through these three, each of which gives a wf_status. Only `run` may be left to
# another thread, and not if the call `needs_python`. The Prepared lasts until the site is next
# used, unless the caller counts a reference.
cdef int prepare(Site* site, Call* call) noexcept nogil
cdef int place_outputs(Call* call) noexcept nogil
cdef int run(Call* call) noexcept nogil

cdef int run_python(Call* call) noexcept with gil  # the Python kernel, whatever else there is
cdef int prepare_afresh(Call* call) noexcept nogil  # with no site: the caller drops `prepared`
cdef void drop_prepared(Prepared* prepared) noexcept nogil
cdef void forget(Site* site) noexcept nogil


cdef inline bint needs_python(Call* call) noexcept nogil:
    if call.prepared:
        return call.prepared.needs_python
    return not call.code.run


cdef inline double cost_of(Call* call) noexcept nogil:
    if call.prepared:
        return call.prepared.cost
    return 50 if call.code.run else 10_000
