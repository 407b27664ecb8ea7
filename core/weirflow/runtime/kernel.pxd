from libc.stdint cimport int64_t, uint8_t

from weirflow.runtime.abi cimport wf_attribute, wf_function, wf_kernel


cdef struct NamedAttribute:
    const char* name
    wf_attribute value


cdef struct Code:  # What the executors need of a Kernel, without the GIL.
    wf_function prepare  # NULL for the runtime's own kernels, which do everything in run
    wf_function run  # NULL if there is only `python`
    void* python  # borrowed: a function from a list of tensors to a list of tensors, or NULL
    NamedAttribute* attributes
    int attribute_count
    int output_count
    uint8_t* output_dtypes
    void* extra  # borrowed: for a `run` of the runtime's own


cdef class Kernel:
    cdef Code code
    cdef list storage  # owns what `code` points to
    cdef readonly object python


cdef object export(wf_kernel* kernel, wf_function run)  # a capsule for one of the runtime's own
