# The runtime's side of weirflow.h, which documents all of this: a kernel's side, and a little more.
include "../extend/include/weirflow.pxd"


cdef extern from "weirflow.h" nogil:
    ctypedef struct wf_text:
        char text[160]

    ctypedef struct wf_api:
        size_t size
        int (*fail)(wf_context*, int, const char*) noexcept nogil
        const wf_attribute* (*attribute)(wf_context*, const char*) noexcept nogil
        const void* (*read)(wf_context*, int) noexcept nogil
        const void* (*invariant)(wf_context*, int) noexcept nogil
        void* (*allocate_state)(wf_context*, size_t) noexcept nogil
        int (*resize)(wf_context*, int, int, const int64_t*) noexcept nogil
        int (*share)(wf_context*, int, int, int, int64_t) noexcept nogil
        void (*choose)(wf_context*, wf_function) noexcept nogil
        void (*set_cost)(wf_context*, double) noexcept nogil
        void* (*mutable_data)(wf_context*, int) noexcept nogil
        void* (*scratch)(wf_context*, size_t) noexcept nogil
        int (*threads)(wf_context*) noexcept nogil
        void (*parallel_for)(wf_context*, int64_t, double, wf_range_function, void*) noexcept nogil
        int (*isa)(wf_context*) noexcept nogil
        const char* (*string)(wf_context*, int, int64_t, int64_t*) noexcept nogil
        int (*set_string)(wf_context*, int, int64_t, const char*, int64_t) noexcept nogil
        void* (*stream)(wf_context*) noexcept nogil

    wf_text wf_dims_text(int rank, const int64_t* dims)
