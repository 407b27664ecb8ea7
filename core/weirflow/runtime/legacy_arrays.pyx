"""TensorFlow 1's tensor arrays and stacks: resources that hold a list and change it in place."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from weirflow.runtime.abi cimport (
    WF_FLOAT32, WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE, WF_RESOURCE_EXHAUSTED, WF_VARIANT,
    wf_attr_int, wf_context, wf_fail, wf_function, wf_index, wf_kernel
)
from weirflow.runtime.context cimport LAST_USE, Call
from weirflow.runtime.kernel cimport export
from weirflow.runtime.list_kernels cimport (
    add, length, take_one, take_or_zeros, take_within, write_adding, write_growing, write_within
)
from weirflow.runtime.lists cimport List, has_item, new_list, peek, put, set_length, writable
from weirflow.runtime.platform cimport spin_lock, spin_unlock
from weirflow.runtime.tensor cimport (
    Buffer, Tensor, assign, clear, fill_zeros, finalize, initialize, move, new_object, payload,
    resize, retain
)
from weirflow.runtime.variables cimport Cell


cdef struct Array:
    Cell cell  # First, so that a variable's op is safe on it. Its lock guards all but `shape`.
    Tensor shape  # what was declared of the items, as the list kernels take it
    Tensor gradient  # the handle of its newest gradient, if it has one
    Tensor older  # in a gradient: the next gradient of the same array
    int64_t source  # in a gradient: tells it from the others; not 0
    int64_t limit  # of a stack; negative for none
    bint grows


cdef void destroy(Buffer* buffer) noexcept nogil:
    cdef Array* array = <Array*>payload(buffer)
    finalize(&array.cell.value)
    finalize(&array.shape)
    finalize(&array.gradient)
    finalize(&array.older)


cdef Array* new_array(Tensor* handle, int64_t size, const Tensor* shape) noexcept nogil:
    cdef Array* array = <Array*>new_object(handle, WF_RESOURCE, sizeof(Array), destroy)
    if not array:
        return NULL
    initialize(&array.cell.value)
    initialize(&array.shape)
    initialize(&array.gradient)
    initialize(&array.older)
    return array if new_list(&array.cell.value, size) and not retain(&array.shape, shape) else NULL


cdef int refuse(Call* call, const char* message) noexcept nogil:
    return wf_fail(<wf_context*>call, WF_INVALID_ARGUMENT, "%s", message)


cdef inline int give_flow(Tensor* flow) noexcept nogil:
    return resize(flow, WF_FLOAT32, 0, NULL) or fill_zeros(flow)


cdef int create(wf_context* context) noexcept nogil:
    """The inputs are the size (for a stack, the limit) and the items' shape."""
    cdef Call* call = <Call*>context
    cdef Tensor* given = call.inputs[0]
    cdef bint is_stack = wf_attr_int(context, "is_stack")
    cdef int64_t size = wf_index(given.data, given.dtype, 0) if given.count == 1 else -1
    if given.count != 1 or (size < 0 and not is_stack):
        return refuse(call, "The size of a tensor array must be one number, and not negative.")
    cdef Array* array = new_array(call.outputs[0], 0 if is_stack else size, call.inputs[1])
    if not array:
        return WF_RESOURCE_EXHAUSTED
    array.grows, array.limit = wf_attr_int(context, "grows"), size if is_stack else -1
    return WF_OK


ctypedef int (*Action)(Call*, Array*) noexcept nogil


cdef inline int locked(wf_context* context, Action action) noexcept nogil:
    """Do something to the array that the first input names."""
    cdef Call* call = <Call*>context
    cdef Buffer* buffer = call.inputs[0].buffer
    cdef int status
    if not buffer or buffer.destroy != destroy:
        return refuse(call, "The handle is not that of a tensor array or a stack.")
    cdef Array* array = <Array*>payload(buffer)
    spin_lock(&array.cell.lock)
    if array.cell.value.dtype == WF_VARIANT and array.cell.value.buffer:
        status = action(call, array)
    else:
        status = refuse(call, "The tensor array has lost its items.")
    spin_unlock(&array.cell.lock)
    return status


cdef inline int on_list(Call* call, Array* array, wf_function kernel, Tensor* third) noexcept nogil:
    """Run a list kernel that only reads, with the list in place of the handle."""
    cdef Call inner = call[0]
    cdef Tensor* inputs[3]
    inputs[0], inputs[1], inputs[2] = &array.cell.value, call.inputs[1], third
    inner.inputs, inner.input_flags = inputs, NULL
    return kernel(<wf_context*>&inner)


cdef int update(Call* call, Array* array, wf_function kernel) noexcept nogil:
    """Run a list kernel that writes. It may take the list, since the result goes back."""
    cdef Call inner = call[0]
    cdef Tensor changed
    cdef Tensor* result = &changed
    cdef Tensor* inputs[3]
    cdef unsigned char flags[3]
    inputs[0], inputs[1], inputs[2] = &array.cell.value, call.inputs[1], call.inputs[2]
    memset(flags, 0, sizeof(flags))
    flags[0] = LAST_USE
    inner.inputs, inner.outputs, inner.input_flags = inputs, &result, flags
    initialize(result)
    cdef int status = kernel(<wf_context*>&inner)
    if changed.buffer:
        move(&array.cell.value, result)
    finalize(result)
    return status or give_flow(call.outputs[0])


cdef int write_items(Call* call, Array* array) noexcept nogil:
    if array.source:
        return update(call, array, write_adding)
    return update(call, array, write_growing if array.grows else write_within)


cdef int add_items(Call* call, Array* array) noexcept nogil:
    return update(call, array, add)


cdef int read_items(Call* call, Array* array) noexcept nogil:
    return on_list(call, array, take_or_zeros if array.source else take_within, &array.shape)


cdef int count_items(Call* call, Array* array) noexcept nogil:
    return on_list(call, array, length, NULL)


cdef int share_items(Call* call, Array* array) noexcept nogil:
    return assign(call.outputs[0], &array.cell.value)


cdef int zeros_like(List* zeros, const List* items) noexcept nogil:
    cdef Tensor window, zero
    cdef const Tensor* item
    cdef int64_t index
    cdef int status = WF_OK
    initialize(&zero)
    for index in range(min(items.length, items.capacity)):
        if not status and has_item(items, index):
            item = peek(items, index, &window)
            clear(&zero)
            status = (
                resize(&zero, item.dtype, item.rank, item.dims)
                or fill_zeros(&zero)
                or put(zeros, index, &zero)
            )
    finalize(&zero)
    return status


cdef int find_gradient(Call* call, Array* array) noexcept nogil:
    """A gradient starts as zeros of the items' shapes, and what is written to it is added."""
    cdef int64_t source = wf_attr_int(<wf_context*>call, "key")
    cdef Tensor* handle = &array.gradient
    cdef List* items = <List*>array.cell.value.data
    while handle.buffer and (<Array*>handle.data).source != source:
        handle = &(<Array*>handle.data).older
    if handle.buffer:
        return assign(call.outputs[0], handle) or give_flow(call.outputs[1])
    cdef Array* gradient = new_array(call.outputs[0], items.length, &array.shape)
    if not gradient:
        return WF_RESOURCE_EXHAUSTED
    gradient.source, gradient.limit = source, -1
    return (
        zeros_like(<List*>gradient.cell.value.data, items)
        or (move(&gradient.older, &array.gradient) if array.gradient.buffer else WF_OK)
        or assign(&array.gradient, call.outputs[0])
        or give_flow(call.outputs[1])
    )


cdef int push_item(Call* call, Array* array) noexcept nogil:
    cdef List* items = writable(&array.cell.value)
    if not items:
        return WF_RESOURCE_EXHAUSTED
    if items.length == array.limit:
        return refuse(call, "The stack is full.")
    if items.dtype and items.dtype != call.inputs[1].dtype:
        return refuse(call, "The stack holds another dtype.")
    return put(items, items.length, call.inputs[1]) or assign(call.outputs[0], call.inputs[1])


cdef int pop_item(Call* call, Array* array) noexcept nogil:
    cdef List* items = writable(&array.cell.value)
    if not items:
        return WF_RESOURCE_EXHAUSTED
    if not items.length:
        return refuse(call, "The stack is empty.")
    if items.dtype != call.code.output_dtypes[0]:
        return refuse(call, "The stack holds another dtype.")
    cdef int status = take_one(call, items, items.length - 1, &array.shape)
    set_length(items, items.length - 1)
    return status


cdef int write(wf_context* context) noexcept nogil:
    return locked(context, write_items)


cdef int add_all(wf_context* context) noexcept nogil:
    return locked(context, add_items)


cdef int read(wf_context* context) noexcept nogil:
    return locked(context, read_items)


cdef int size(wf_context* context) noexcept nogil:
    return locked(context, count_items)


cdef int read_all(wf_context* context) noexcept nogil:
    return locked(context, share_items)


cdef int gradient(wf_context* context) noexcept nogil:
    return locked(context, find_gradient)


cdef int push(wf_context* context) noexcept nogil:
    return locked(context, push_item)


cdef int pop(wf_context* context) noexcept nogil:
    return locked(context, pop_item)


cdef wf_kernel kernels[9]
CREATE = export(&kernels[0], create)
WRITE = export(&kernels[1], write)
ADD_ALL = export(&kernels[2], add_all)
READ = export(&kernels[3], read)
SIZE = export(&kernels[4], size)
READ_ALL = export(&kernels[5], read_all)
GRADIENT = export(&kernels[6], gradient)
PUSH = export(&kernels[7], push)
POP = export(&kernels[8], pop)
