# weirflow.h for kernels written in Cython. The header says what each name means.
#
#     from weirflow cimport *
#
#     cdef int prepare(wf_context* c) noexcept nogil: ...
#     cdef int run(wf_context* c) noexcept nogil: ...
#     cdef wf_kernel kernel = wf_kernel(sizeof(wf_kernel), WF_ABI_VERSION, prepare, run)
#     scale = wf_capsule(&kernel)

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t


cdef extern from "weirflow.h" nogil:
    enum:
        WF_ABI_VERSION, WF_MAX_RANK
    const char* WF_KERNEL_CAPSULE

    enum:  # wf_dtype
        WF_FLOAT32, WF_FLOAT64, WF_FLOAT16, WF_BFLOAT16, WF_COMPLEX64, WF_COMPLEX128
        WF_INT8, WF_INT16, WF_INT32, WF_INT64, WF_UINT8, WF_UINT16, WF_UINT32, WF_UINT64
        WF_BOOL, WF_STRING, WF_RESOURCE, WF_VARIANT
    enum:  # wf_status
        WF_OK, WF_CANCELLED, WF_UNKNOWN, WF_INVALID_ARGUMENT, WF_DEADLINE_EXCEEDED, WF_NOT_FOUND
        WF_RESOURCE_EXHAUSTED, WF_FAILED_PRECONDITION, WF_OUT_OF_RANGE, WF_UNIMPLEMENTED
        WF_INTERNAL
    enum:  # wf_isa
        WF_ISA_BASE, WF_ISA_AVX2, WF_ISA_AVX512
    enum:  # wf_sharing
        WF_VIEW_OF, WF_COPY_OF, WF_MAY_OVERWRITE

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

    ctypedef struct wf_context:
        size_t size
        const void* api
        const wf_tensor** inputs
        const wf_tensor** outputs
        int32_t input_count
        int32_t output_count
        const void* state

    ctypedef int (*wf_function)(wf_context*) noexcept nogil
    ctypedef void (*wf_range_function)(void*, int64_t begin, int64_t end, int worker) noexcept nogil

    ctypedef struct wf_kernel:
        size_t size
        int32_t abi_version
        wf_function prepare
        wf_function run

    # Anywhere
    int wf_fail(wf_context* c, int status, const char* format, ...)
    int64_t wf_item_size(int dtype)
    int64_t wf_bytes(const wf_tensor* t)
    int64_t wf_index(const void* data, int dtype, int64_t i)
    int wf_resize(wf_context* c, int output, int rank, const int64_t* dims)
    int wf_resize_like(wf_context* c, int output, int input)

    # In prepare
    const wf_attribute* wf_attr(wf_context* c, const char* name)
    int64_t wf_attr_int(wf_context* c, const char* name)
    double wf_attr_float(wf_context* c, const char* name)
    const char* wf_attr_text(wf_context* c, const char* name)
    const void* wf_read(wf_context* c, int input)
    const void* wf_invariant(wf_context* c, int input)
    void* wf_allocate_state(wf_context* c, size_t bytes)
    int wf_share(wf_context* c, int output, int how, int input, int64_t byte_offset)
    void wf_choose(wf_context* c, wf_function run)
    void wf_set_cost(wf_context* c, double nanoseconds)
    int wf_isa(wf_context* c)

    # In run
    void* wf_mutable_data(wf_context* c, int output)
    void* wf_scratch(wf_context* c, size_t bytes)
    int wf_threads(wf_context* c)
    void wf_parallel_for(wf_context* c, int64_t count, double each, wf_range_function f, void* job)
    const char* wf_string(wf_context* c, int input, int64_t index, int64_t* length)
    int wf_set_string(wf_context* c, int output, int64_t index, const char* text, int64_t length)
    void* wf_stream(wf_context* c)


cdef inline object wf_capsule(const wf_kernel* kernel):
    """What `Op.native` takes. The kernel must live as long as the process."""
    return PyCapsule_New(<void*>kernel, WF_KERNEL_CAPSULE, NULL)
