from weirflow.runtime.abi cimport wf_api, wf_context
from weirflow.runtime.tensor cimport Buffer


cdef extern from "weirflow_packs.h" nogil:
    ctypedef struct wf_packing:
        const void* data
        void (*fill)(const void* argument, const void* data, void* to) noexcept nogil
        size_t bytes

    ctypedef struct wf_own_api:
        wf_api common
        const void* (*packed)(wf_context*, const wf_packing*, const void*) noexcept nogil


cdef struct Pack:
    Pack* next  # in its bucket
    size_t references  # guarded, as `next` is, by the table's lock
    Buffer* source  # one reference, so that no other constant can get its address
    void* data
    wf_packing how


# A new reference to the pack of a constant in `source`, or NULL if there is no memory.
cdef Pack* take_pack(Buffer* source, const wf_packing* how, const void* argument) noexcept nogil
cdef void drop_pack(Pack* pack) noexcept nogil
