from libc.stdint cimport uint64_t

from weirflow.runtime.calls cimport Site
from weirflow.runtime.kernel cimport Kernel
from weirflow.runtime.tensor cimport Tensor
from weirflow.runtime.values cimport Value


cdef class ThreadState:
    cdef public object graph  # the one under construction; None when eager
    cdef public tuple recorders  # tapes and the like, outermost first
    cdef public object gpu  # the index of the GPU that `wf.device` asks for, or None


cdef class EagerCall:
    cdef Site site  # guarded by the GIL
    cdef Kernel kernel
    cdef object op
    cdef readonly dict attrs
    cdef bytes input_dtypes
    cdef object verify
    cdef list verified_shapes
    cdef list execute(self, list inputs)
    cdef int invoke(self, Tensor** operands, int input_count) except -1


cdef class Dispatcher:
    cdef readonly object signature
    cdef bytes list_inputs  # for each input, whether it is a list
    cdef bint has_one_output, is_cacheable
    cdef dict calls  # by the arguments' pattern, and attributes if there are any
    cdef uint64_t latest_pattern
    cdef EagerCall latest_call
    cdef inline Value call_again(self, object first, object second)
    cdef object call(self, tuple args, dict kwargs)
    cdef object call_eagerly(self, ThreadState state, tuple args, dict kwargs)


cpdef ThreadState current()
