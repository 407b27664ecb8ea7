# The runtime's side of weirflow.h, which documents all of this.
from libc.stdint cimport int32_t, int64_t


cdef extern from "weirflow.h" nogil:
    enum:
        WF_ABI_VERSION, WF_MAX_RANK
        WF_FLOAT32, WF_FLOAT64, WF_INT32, WF_INT64, WF_BOOL, WF_STRING, WF_RESOURCE, WF_VARIANT
        WF_OK, WF_UNKNOWN, WF_INVALID_ARGUMENT, WF_DEADLINE_EXCEEDED, WF_RESOURCE_EXHAUSTED
        WF_FAILED_PRECONDITION, WF_OUT_OF_RANGE, WF_UNIMPLEMENTED, WF_INTERNAL
        WF_VIEW_OF, WF_COPY_OF, WF_MAY_OVERWRITE

    const char* WF_KERNEL_CAPSULE

    ctypedef struct wf_tensor:
        void* data
        const int64_t* dims
        int64_t count
        int32_t dtype
        int32_t rank

    ctypedef struct wf_attribute:
        int64_t count
        const int64_t* ints
        const double* floats
        const char* text

    ctypedef struct wf_text:
        char text[160]

    ctypedef struct wf_context:
        size_t size
        const void* api
        const wf_tensor** inputs
        const wf_tensor** outputs
        int32_t input_count
        int32_t output_count
        const void* state

    ctypedef int (*wf_function)(wf_context*) noexcept nogil
    ctypedef void (*wf_range_function)(void*, int64_t, int64_t, int) noexcept nogil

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

    ctypedef struct wf_kernel:
        size_t size
        int32_t abi_version
        wf_function prepare
        wf_function run

    int wf_fail(wf_context*, int status, const char* format, ...)
    wf_text wf_dims_text(int rank, const int64_t* dims)
    int64_t wf_attr_int(wf_context*, const char* name)
    const char* wf_attr_text(wf_context*, const char* name)
    int64_t wf_item_size(int dtype)
    int64_t wf_index(const void* data, int dtype, int64_t i)
