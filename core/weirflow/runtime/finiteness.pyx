"""The kernel of `enable_check_numerics`. It passes a finite tensor on, and leaves any other to the
op's Python kernel, which decides whether to complain."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from weirflow.runtime.abi cimport WF_FLOAT32, wf_context, wf_kernel
from weirflow.runtime.calls cimport run_python
from weirflow.runtime.context cimport Call
from weirflow.runtime.kernel cimport export
from weirflow.runtime.tensor cimport Tensor, assign


cdef bint is_finite(const Tensor* tensor) noexcept nogil:
    """Of float32 or float64. An exponent of all ones carries into the sign bit."""
    cdef uint32_t single = 0
    cdef uint64_t double_ = 0
    cdef int64_t index
    if tensor.dtype == WF_FLOAT32:
        for index in range(tensor.count):
            single |= ((<uint32_t*>tensor.data)[index] & 0x7FFFFFFFU) + (1U << 23)
        return not single >> 31
    for index in range(tensor.count):
        double_ |= ((<uint64_t*>tensor.data)[index] & 0x7FFFFFFFFFFFFFFFULL) + (1ULL << 52)
    return not double_ >> 63


cdef int check_finite(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    if is_finite(call.inputs[0]):
        return assign(call.outputs[0], call.inputs[0])
    return run_python(call)


cdef wf_kernel kernel
CHECK_FINITE = export(&kernel, check_finite)
