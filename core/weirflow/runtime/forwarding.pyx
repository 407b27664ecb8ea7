"""The kernel of the ops that only pass their inputs on: Identity, NoOp and their kin."""

from weirflow.runtime.abi cimport WF_OK, wf_context, wf_kernel
from weirflow.runtime.context cimport LAST_USE, Call, flags_of
from weirflow.runtime.kernel cimport export
from weirflow.runtime.tensor cimport assign, move


cdef int forward(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef int index, status
    for index in range(call.output_count):
        if flags_of(call, index) & LAST_USE:
            status = move(call.outputs[index], call.inputs[index])
        else:
            status = assign(call.outputs[index], call.inputs[index])
        if status:
            return status
    return WF_OK


cdef wf_kernel kernel
FORWARD = export(&kernel, forward)
