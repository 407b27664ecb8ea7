"""Calling a native kernel on tensors whose memory is a GPU's.

A CPU kernel's `prepare` sees no data but what it asks to read, so it can check and size a GPU's
call as well. A native GPU kernel also runs here. Both get their memory from an `operands` object:

    read(input)              the address of the input's elements on the host
    allocate(output, dims)   that of device memory for an output which `run` has sized
    scratch(size)            that of so many bytes of device memory
    stream                   that of the stream
"""

cimport cython
from libc.stdint cimport int64_t, uintptr_t

from weirflow.runtime.abi cimport WF_RESOURCE_EXHAUSTED, wf_api, wf_context
from weirflow.runtime.allocator cimport allocate, release
from weirflow.runtime.calls cimport drop_prepared, prepare_afresh
from weirflow.runtime.context cimport Call, Output, Prepared, open_call
from weirflow.runtime.kernel cimport Kernel
from weirflow.runtime.tensor cimport Tensor, fill_zeros
from weirflow.runtime.values cimport Value, check, new_value, set_dims
from weirflow.runtime.workspace cimport (
    Workspace, close_workspace, forget_failure, hold, open_workspace
)

from weirflow.ir import errors


cdef struct DeviceCall:
    Call call  # first, so that a context leads here
    Workspace workspace
    wf_api api
    void* operands  # borrowed
    void* stream


cdef void* ask(wf_context* context, str method, tuple arguments) noexcept:
    cdef DeviceCall* call = <DeviceCall*>context
    try:
        return <void*><uintptr_t>getattr(<object>call.operands, method)(*arguments)
    except BaseException as error:
        hold(&call.workspace, error)
        return NULL


cdef const void* read(wf_context* context, int index) noexcept nogil:
    """A kernel expects no NULL here, so after a failure it goes on with zeros."""
    cdef Tensor* source = (<Call*>context).inputs[index]
    cdef void* data
    with gil:
        data = ask(context, "read", (index,))
    if not data and not fill_zeros(source):
        data = source.data
    return data


cdef void* mutable_data(wf_context* context, int index) noexcept nogil:
    cdef Tensor* result = (<Call*>context).outputs[index]
    if not result.data:
        with gil:
            result.data = ask(context, "allocate", (index, dims_of(result.rank, result.dims)))
    return result.data


cdef void* scratch(wf_context* context, size_t size) noexcept nogil:
    with gil:
        return ask(context, "scratch", (size,))


cdef void* stream(wf_context* context) noexcept nogil:
    return (<DeviceCall*>context).stream


cdef tuple dims_of(int rank, const int64_t* dims):
    return tuple([dims[axis] for axis in range(rank)])


@cython.final
@cython.internal
cdef class Frame:
    """One call's context, and tensors that have dims but no memory of their own."""

    cdef DeviceCall device
    cdef list values
    cdef Tensor** tensors
    cdef size_t size

    def __cinit__(self, Kernel kernel, list kinds, operands):
        cdef Call* call = &self.device.call
        self.values = [new_value() for _ in range(len(kinds) + kernel.code.output_count)]
        self.size = len(self.values) * sizeof(Tensor*)
        self.tensors = <Tensor**>allocate(self.size)
        if not self.tensors:
            check(WF_RESOURCE_EXHAUSTED)
        for index, value in enumerate(self.values):
            self.tensors[index] = &(<Value>value).tensor
        for index, (dtype, dims) in enumerate(kinds):
            set_dims(self.tensors[index], dtype.as_datatype_enum, dims)
        open_workspace(&self.device.workspace, 0)
        open_call(call, &kernel.code, &self.device.workspace)
        call.inputs, call.input_count = self.tensors, len(kinds)
        call.outputs = self.tensors + call.input_count
        self.device.api, self.device.operands = call.api[0], <void*>operands
        self.device.api.read, self.device.api.stream = read, stream
        self.device.api.mutable_data, self.device.api.scratch = mutable_data, scratch
        call.api = &self.device.api

    def __dealloc__(self):
        forget_failure(&self.device.workspace)
        close_workspace(&self.device.workspace)
        release(self.tensors, self.size)

    cdef int check_status(self, int status) except -1:
        cdef Workspace* workspace = &self.device.workspace
        if workspace.exception:
            raise <object>workspace.exception
        if status:
            cause = (<bytes>workspace.message).decode(errors="replace") or "The kernel failed."
            raise errors.BY_CODE.get(status, errors.UnknownError)(cause)
        return 0


@cython.final
cdef class Preparation:
    """What a kernel's `prepare` makes of inputs of these `kinds`, each a dtype and dims.

    `outputs` has for each its dims (None if `run` sizes it), its wf_sharing or 0, and the input
    and byte offset that it shares. It is None if the kernel leaves such inputs to Python.
    """

    cdef Prepared* prepared
    cdef Kernel kernel
    cdef list kinds
    cdef readonly list outputs

    def __cinit__(self, Kernel kernel not None, list kinds not None, operands):
        cdef Frame frame = Frame(kernel, kinds, operands)
        cdef Output* output
        cdef int status
        self.kernel, self.kinds = kernel, kinds
        if not kernel.code.prepare:
            return
        with nogil:
            status = prepare_afresh(&frame.device.call)
        self.prepared = frame.device.call.prepared
        frame.check_status(status)
        if self.prepared.needs_python:
            return
        self.outputs = []
        for index in range(kernel.code.output_count):
            output = &self.prepared.outputs[index]
            dims = dims_of(output.rank, output.dims) if output.dims else None
            self.outputs.append((dims, output.sharing, output.source, output.offset))

    def __dealloc__(self):
        drop_prepared(self.prepared)

    def run(self, list addresses not None, operands):
        """Run it on the inputs and then the outputs at these addresses; 0 for one not yet sized.
        Returns the dims of the outputs."""
        cdef Frame frame = Frame(self.kernel, self.kinds, operands)
        cdef Call* call = &frame.device.call
        cdef int index, status = 0
        for index in range(call.output_count):
            if (dims := self.outputs[index][0]) is not None:
                set_dims(call.outputs[index], call.code.output_dtypes[index], dims)
        for index in range(call.input_count + call.output_count):
            frame.tensors[index].data = <void*><uintptr_t>addresses[index]
        call.prepared, call.state = self.prepared, self.prepared.state
        frame.device.stream = <void*><uintptr_t>operands.stream
        if self.prepared.run:
            with nogil:
                status = self.prepared.run(<wf_context*>call)
        frame.check_status(status)
        return [(<Value>value).dims for value in frame.values[call.input_count:]]
