"""The functions that a native kernel reaches through its context. weirflow.h documents them."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strcmp

from weirflow.runtime cimport pool, tensor
from weirflow.runtime.abi cimport (
    WF_INTERNAL, WF_INVALID_ARGUMENT, WF_MAX_RANK, WF_MAY_OVERWRITE, WF_OK,
    WF_RESOURCE_EXHAUSTED, wf_attribute, wf_context, wf_dims_text, wf_fail, wf_item_size,
    wf_range_function, wf_text
)
from weirflow.runtime.allocator cimport allocate, allocate_zeroed, release
from weirflow.runtime.packs cimport take_pack, wf_own_api, wf_packing
from weirflow.runtime.platform cimport widest_isa

import os


cdef extern from "Python.h" nogil:  # Safe without the GIL, since bytes never change.
    const char* bytes_data "PyBytes_AS_STRING"(void*)
    Py_ssize_t bytes_size "PyBytes_GET_SIZE"(void*)


ISA_NAMES = ("base", "avx2", "avx512")


def _chosen_isa():
    cap = os.environ.get("WEIRFLOW_ISA", "").strip().lower() or ISA_NAMES[2]
    if cap not in ISA_NAMES:
        raise ValueError(f"WEIRFLOW_ISA must be one of {', '.join(ISA_NAMES)}, not {cap!r}.")
    return min(widest_isa(), ISA_NAMES.index(cap))


cdef int chosen_isa = _chosen_isa()
ISA = ISA_NAMES[chosen_isa]

cdef int64_t nothing = 0
cdef wf_attribute absent = wf_attribute(0, &nothing, <double*>&nothing, <char*>&nothing)


cdef void* add_block(Prepared* prepared, size_t size) noexcept nogil:
    cdef Block* block = <Block*>allocate_zeroed(max(size + 64, size))
    if not block:
        return NULL
    block.next, block.size = prepared.blocks, size + 64
    prepared.blocks = block
    return <char*>block + 64


cdef int fail(wf_context* context, int status, const char* message) noexcept nogil:
    cdef Workspace* workspace = (<Call*>context).workspace
    snprintf(workspace.message, sizeof(workspace.message), "%s", message)
    return status


cdef const wf_attribute* attribute(wf_context* context, const char* name) noexcept nogil:
    cdef Code* code = (<Call*>context).code
    cdef int index
    for index in range(code.attribute_count):
        if strcmp(code.attributes[index].name, name) == 0:
            return &code.attributes[index].value
    return &absent


cdef const void* read(wf_context* context, int index) noexcept nogil:
    cdef Call* call = <Call*>context
    if call.is_preparing and not flags_of(call, index) & CONSTANT:
        call.prepared.was_read[index] = call.prepared.reads_variables = True
    return call.inputs[index].data


cdef const void* invariant(wf_context* context, int index) noexcept nogil:
    cdef Call* call = <Call*>context
    if not call.is_preparing or not flags_of(call, index) & (INVARIANT | CONSTANT):
        return NULL
    if not flags_of(call, index) & CONSTANT:
        call.prepared.packs_invariants = True
    return call.inputs[index].data


cdef void* allocate_state(wf_context* context, size_t size) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef void* block = add_block(call.prepared, size) if call.is_preparing else NULL
    if not call.state and block:
        call.state = call.prepared.state = block
    return block


cdef tensor.Buffer* constant_around(Call* call, const void* data) noexcept nogil:
    cdef Tensor* source
    cdef int index
    for index in range(call.input_count):
        source = call.inputs[index]
        if flags_of(call, index) & CONSTANT and source.buffer and not source.buffer.is_borrowed:
            if <size_t>data - <size_t>source.data < <size_t>tensor.byte_size(source):
                return source.buffer
    return NULL


cdef const void* packed(
    wf_context* context, const wf_packing* how, const void* argument
) noexcept nogil:
    cdef Prepared* prepared = (<Call*>context).prepared
    cdef tensor.Buffer* source = constant_around(<Call*>context, how.data)
    cdef void* block = add_block(prepared, 0 if source else how.bytes)
    if not block:
        return NULL
    if not source:
        how.fill(argument, how.data, block)
        return block
    prepared.blocks.pack = take_pack(source, how, argument)
    return prepared.blocks.pack.data if prepared.blocks.pack else NULL


cdef int resize(wf_context* context, int index, int rank, const int64_t* dims) noexcept nogil:
    cdef Call* call = <Call*>context
    if not 0 <= index < call.output_count:
        return wf_fail(context, WF_INTERNAL, "The kernel sized an output that the op lacks.")
    if not 0 <= rank <= WF_MAX_RANK:
        return wf_fail(
            context, WF_INVALID_ARGUMENT, "A tensor has at most %d axes, not %d.", WF_MAX_RANK, rank
        )
    cdef Tensor* result = call.outputs[index]
    cdef int status = tensor.resize(result, call.code.output_dtypes[index], rank, dims)
    if status:
        return refuse_size(context, status, result, wf_dims_text(rank, dims))
    if not call.is_preparing:
        call.late_sizes += 1
        if not result.has_fixed_data:  # Whatever it held is of no use, and may be too small.
            tensor.clear(result)
            result.data = NULL
        return WF_OK
    cdef Output* output = &call.prepared.outputs[index]
    output.rank, output.dims = rank, <int64_t*>add_block(call.prepared, rank * sizeof(int64_t))
    if not output.dims:
        return WF_RESOURCE_EXHAUSTED
    memcpy(output.dims, result.dims, rank * sizeof(int64_t))
    return WF_OK


cdef int refuse_size(wf_context* context, int status, Tensor* result, wf_text shape) noexcept nogil:
    cdef wf_text inferred = wf_dims_text(result.rank, result.dims)
    if status == WF_INTERNAL:
        return wf_fail(
            context, status, "The kernel gave shape %s, but the shape function said %s.",
            shape.text, inferred.text,
        )
    if status == WF_RESOURCE_EXHAUSTED:
        return wf_fail(context, status, "A tensor of shape %s is too large.", shape.text)
    return wf_fail(context, status, "Sizes cannot be negative, but the shape is %s.", shape.text)


cdef int share(wf_context* context, int index, int how, int source, int64_t offset) noexcept nogil:
    cdef Call* call = <Call*>context
    if not (
        call.is_preparing
        and 0 <= index < call.output_count
        and 0 <= source < call.input_count
        and call.prepared.outputs[index].dims
    ):
        return wf_fail(context, WF_INTERNAL, "wf_share must follow wf_resize, in prepare.")
    cdef Output* output = &call.prepared.outputs[index]
    cdef int64_t size = tensor.byte_size(call.outputs[index])
    cdef int64_t available = tensor.byte_size(call.inputs[source])
    if how == WF_MAY_OVERWRITE:
        if source < 64 and size == available and tensor.is_plain(call.outputs[index].dtype):
            output.overwritable |= (<uint64_t>1) << source
        return WF_OK
    offset = offset if size else 0
    if offset < 0 or offset + size > available or offset % wf_item_size(call.inputs[source].dtype):
        return wf_fail(context, WF_INTERNAL, "The kernel shared memory beyond its input's.")
    output.sharing, output.source, output.offset = how, source, offset
    return WF_OK


cdef void choose(wf_context* context, wf_function run) noexcept nogil:
    if (<Call*>context).is_preparing:
        (<Call*>context).prepared.run = run


cdef void set_cost(wf_context* context, double cost) noexcept nogil:
    if (<Call*>context).is_preparing:
        (<Call*>context).prepared.cost = min(max(cost, 1.0), 1e12)


cdef void* mutable_data(wf_context* context, int index) noexcept nogil:
    cdef Tensor* result = (<Call*>context).outputs[index]
    return result.data if result.data else tensor.mutable_data(result, tensor.HOST)


cdef void* scratch(wf_context* context, size_t size) noexcept nogil:
    cdef Workspace* workspace = (<Call*>context).workspace
    if size > workspace.scratch_size or not workspace.scratch:
        release(workspace.scratch, workspace.scratch_size)
        workspace.scratch, workspace.scratch_size = allocate(size), size
    return workspace.scratch


cdef int threads(wf_context* context) noexcept nogil:
    return (<Call*>context).workspace.threads


cdef void parallel_for(
    wf_context* context, int64_t count, double each, wf_range_function function, void* argument
) noexcept nogil:
    pool.parallel_for(threads(context), count, each, function, argument)


cdef int isa(wf_context* context) noexcept nogil:
    return chosen_isa


cdef const char* string(
    wf_context* context, int source, int64_t index, int64_t* length
) noexcept nogil:
    cdef void* item = (<void**>(<Call*>context).inputs[source].data)[index]
    length[0] = bytes_size(item)
    return bytes_data(item)


cdef int set_string(
    wf_context* context, int output, int64_t index, const char* text, int64_t length
) noexcept with gil:
    cdef void** items = <void**>mutable_data(context, output)
    if not items:
        return WF_RESOURCE_EXHAUSTED
    try:
        item = PyBytes_FromStringAndSize(text, length)
    except MemoryError:
        return WF_RESOURCE_EXHAUSTED
    Py_INCREF(item)
    Py_DECREF(<object>items[index])
    items[index] = <void*>item
    return WF_OK


cdef void* stream(wf_context* context) noexcept nogil:
    return NULL


cdef wf_own_api api
api.packed = packed
api.common = wf_api(
    sizeof(wf_api), fail, attribute, read, invariant, allocate_state, resize, share, choose,
    set_cost, mutable_data, scratch, threads, parallel_for, isa, string, set_string, stream,
)


cdef void open_call(Call* call, Code* code, Workspace* workspace) noexcept nogil:
    """Fill in all but the inputs and outputs."""
    call.size, call.api = sizeof(wf_context), &api.common
    call.code, call.workspace, call.output_count = code, workspace, code.output_count
    call.state, call.prepared, call.input_flags, call.is_preparing = NULL, NULL, NULL, False
    call.is_in_place = False
