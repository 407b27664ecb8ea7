# cython: language_level=3
"""A kernel written in Cython, against weirflow.pxd."""

from libc.stdint cimport int64_t

from weirflow cimport (
    WF_ABI_VERSION, WF_OK, wf_capsule, wf_context, wf_kernel, wf_parallel_for, wf_resize_like
)


cdef int prepare(wf_context* c) noexcept nogil:
    return wf_resize_like(c, 0, 0)


cdef void double_range(void* job, int64_t begin, int64_t end, int worker) noexcept nogil:
    cdef float** x_and_y = <float**>job
    cdef int64_t i
    for i in range(begin, end):
        x_and_y[1][i] = 2 * x_and_y[0][i]


cdef int run(wf_context* c) noexcept nogil:
    cdef void* x_and_y[2]
    x_and_y[0], x_and_y[1] = c.inputs[0].data, c.outputs[0].data
    wf_parallel_for(c, c.inputs[0].count, 1, double_range, x_and_y)
    return WF_OK


cdef wf_kernel today = wf_kernel(sizeof(wf_kernel), WF_ABI_VERSION, prepare, run)
cdef wf_kernel future = wf_kernel(sizeof(wf_kernel), WF_ABI_VERSION + 1, prepare, run)
kernel, too_new = wf_capsule(&today), wf_capsule(&future)
