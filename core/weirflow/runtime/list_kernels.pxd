# The list kernels that `legacy_arrays` runs on the list in a resource.
from libc.stdint cimport int64_t

from weirflow.runtime.abi cimport wf_context
from weirflow.runtime.context cimport Call
from weirflow.runtime.lists cimport List
from weirflow.runtime.tensor cimport Tensor


cdef int length(wf_context* context) noexcept nogil
cdef int add(wf_context* context) noexcept nogil
cdef int write_within(wf_context* context) noexcept nogil
cdef int write_growing(wf_context* context) noexcept nogil
cdef int write_adding(wf_context* context) noexcept nogil
cdef int take_within(wf_context* context) noexcept nogil
cdef int take_or_zeros(wf_context* context) noexcept nogil
cdef int take_one(Call* call, const List* items, int64_t index, Tensor* declared) noexcept nogil
