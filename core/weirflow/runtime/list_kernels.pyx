"""The kernels of the list ops. An update is done in place when it holds the last reference.

Indices are a scalar, for one item, or a vector, for the rows of a tensor. An element shape is a
vector with -1 for unknown sizes, or the scalar -1.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from weirflow.runtime.abi cimport (
    WF_INT32, WF_INVALID_ARGUMENT, WF_MAX_RANK, WF_OK, WF_RESOURCE_EXHAUSTED, WF_STRING,
    WF_VARIANT, wf_context, wf_dims_text, wf_fail, wf_index, wf_item_size, wf_kernel, wf_text
)
from weirflow.runtime.context cimport Call
from weirflow.runtime.kernel cimport export
from weirflow.runtime.lists cimport (
    List, add_item, add_list, has_item, new_list, peek, put, remove, set_length, updated
)
from weirflow.runtime.tensor cimport (
    HOST, Tensor, assign, byte_size, copy, fill_zeros, has_dims, is_plain, mutable_data, resize
)

cdef enum Writing:
    WITHIN  # the list's length
    GROWING
    ADDING


cdef inline List* list_at(Call* call, int index) noexcept nogil:
    return <List*>call.inputs[index].data


cdef int refuse(Call* call, const char* message) noexcept nogil:
    return wf_fail(<wf_context*>call, WF_INVALID_ARGUMENT, "%s", message)


cdef int refuse_index(Call* call, int64_t index, int64_t length) noexcept nogil:
    return wf_fail(
        <wf_context*>call, WF_INVALID_ARGUMENT,
        "Index %lld is out of range for a tensor array of size %lld.",
        <long long>index, <long long>length,
    )


cdef int refuse_shape(Call* call, const Tensor* item, int rank, const int64_t* dims) noexcept nogil:
    cdef wf_text found = wf_dims_text(item.rank, item.dims), wanted = wf_dims_text(rank, dims)
    return wf_fail(
        <wf_context*>call, WF_INVALID_ARGUMENT,
        "The tensor array holds an element of shape %s where shape %s is needed.",
        found.text, wanted.text,
    )


cdef int size_from(Call* call, int index, int64_t* size) noexcept nogil:
    cdef Tensor* given = call.inputs[index]
    size[0] = wf_index(given.data, given.dtype, 0) if given.count == 1 else -1
    if not 0 <= size[0] <= 0x7FFFFFFF:
        return refuse(call, "The size of a tensor array must be one number from 0 to 2**31 - 1.")
    return WF_OK


cdef int zeros(wf_context* context) noexcept nogil:
    return WF_OK if new_list((<Call*>context).outputs[0], 0) else WF_RESOURCE_EXHAUSTED


cdef int reserve(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef int64_t size
    cdef int status = size_from(call, 1, &size)
    return status or (WF_OK if new_list(call.outputs[0], size) else WF_RESOURCE_EXHAUSTED)


cdef int change_length(wf_context* context) noexcept nogil:
    cdef int64_t size
    cdef int status = size_from(<Call*>context, 1, &size)
    cdef List* items = NULL if status else updated(<Call*>context)
    if not items:
        return status or WF_RESOURCE_EXHAUSTED
    set_length(items, size)
    return WF_OK


cdef int length(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef int status = resize(call.outputs[0], WF_INT32, 0, NULL) or fill_zeros(call.outputs[0])
    if not status:
        (<int32_t*>call.outputs[0].data)[0] = <int32_t>list_at(call, 0).length
    return status


cdef inline int explain(Call* call, int status) noexcept nogil:
    if status == WF_INVALID_ARGUMENT:
        return refuse(call, "The value's dtype or shape is not that of the tensor array.")
    return status


cdef int push(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef List* items = updated(call)
    if not items:
        return WF_RESOURCE_EXHAUSTED
    return explain(call, put(items, items.length, call.inputs[1]))


cdef int assemble(wf_context* context) noexcept nogil:
    """The inputs are the size, the indices, and an item for each."""
    cdef Call* call = <Call*>context
    cdef Tensor* indices = call.inputs[1]
    cdef int64_t position, index, size
    cdef int status = size_from(call, 0, &size)
    cdef List* items = NULL if status else new_list(call.outputs[0], size)
    if not items:
        return status or WF_RESOURCE_EXHAUSTED
    if indices.count != call.input_count - 2:
        return refuse(call, "There must be one index for each item.")
    for position in range(indices.count):
        index = wf_index(indices.data, indices.dtype, position)
        if not 0 <= index < size:
            return refuse_index(call, index, size)
        status = status or explain(call, put(items, index, call.inputs[2 + position]))
    return status


cdef int add(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef List* items = updated(call)
    return explain(call, add_list(items, list_at(call, 1))) if items else WF_RESOURCE_EXHAUSTED


cdef inline void row_of(const Tensor* rows, int64_t index, Tensor* window) noexcept nogil:
    """A borrowed view of `rows[index]`."""
    window.dtype, window.rank, window.dims = rows.dtype, rows.rank - 1, <int64_t*>rows.dims + 1
    window.count = rows.count // rows.dims[0]
    window.data = <char*>rows.data + index * window.count * wf_item_size(rows.dtype)
    window.buffer = (<Tensor*>rows).buffer


cdef int write(Call* call, Writing how) noexcept nogil:
    """The inputs are the list, the indices and the values."""
    cdef Tensor* indices = call.inputs[1]
    cdef Tensor* values = call.inputs[2]
    cdef Tensor* item = values
    cdef Tensor window
    cdef int64_t position, index
    cdef int status
    if indices.rank and (indices.rank > 1 or not values.rank or values.dims[0] != indices.count):
        return refuse(call, "The indices must be a scalar, or a vector with one for each row.")
    cdef List* items = updated(call)
    if not items:
        return WF_RESOURCE_EXHAUSTED
    for position in range(indices.count):
        index = wf_index(indices.data, indices.dtype, position)
        if not 0 <= index < (items.length if how == WITHIN else 0x7FFFFFFF):
            return refuse_index(call, index, items.length)
        if indices.rank:
            item = &window
            row_of(values, position, item)
        status = add_item(items, index, item) if how == ADDING else put(items, index, item)
        if status:
            return explain(call, status)
    return WF_OK


cdef int write_within(wf_context* context) noexcept nogil:
    return write(<Call*>context, WITHIN)


cdef int write_growing(wf_context* context) noexcept nogil:
    return write(<Call*>context, GROWING)


cdef int write_adding(wf_context* context) noexcept nogil:
    return write(<Call*>context, ADDING)


cdef int erase(wf_context* context) noexcept nogil:
    cdef Tensor* indices = (<Call*>context).inputs[1]
    cdef List* items = updated(<Call*>context)
    cdef int64_t position, index
    if not items:
        return WF_RESOURCE_EXHAUSTED
    for position in range(indices.count):
        index = wf_index(indices.data, indices.dtype, position)
        if index >= 0:
            remove(items, index)
    return WF_OK


cdef int element_dims(
    Call* call, const Tensor* declared, const Tensor* example, int* rank, int64_t* dims
) noexcept nogil:
    """The shape of the items: the example's, which must fit what was declared; or else that."""
    cdef int axis
    cdef bint is_ranked = declared.rank == 1
    if declared.count >= WF_MAX_RANK or (example and example.rank >= WF_MAX_RANK):
        return refuse(call, "The elements of the tensor array have too many axes.")
    rank[0] = <int>declared.count if is_ranked else -1
    for axis in range(rank[0]):
        dims[axis] = wf_index(declared.data, declared.dtype, axis)
    if not example:
        return WF_OK
    for axis in range(rank[0]):
        if example.rank != rank[0] or (dims[axis] >= 0 and dims[axis] != example.dims[axis]):
            return refuse_shape(call, example, rank[0], dims)
    if rank[0] == 0 and example.rank:
        return refuse_shape(call, example, 0, dims)
    rank[0] = example.rank
    memcpy(dims, example.dims, example.rank * sizeof(int64_t))
    return WF_OK


cdef int absent_dims(
    Call* call, const List* items, const Tensor* declared, int* rank, int64_t* dims, bint is_empty
) noexcept nogil:
    """The shape of zeros for absent items: what was declared, completed by the first item."""
    cdef int axis, status = element_dims(call, declared, NULL, rank, dims)
    cdef bint is_known = rank[0] >= 0
    for axis in range(rank[0]):
        is_known = is_known and dims[axis] >= 0
    if status or is_known:
        return status
    if items.dtype:
        return element_dims(call, declared, &items.first, rank, dims)
    if not is_empty:
        return refuse(
            call, "The element was never written, and its shape is unknown. Give element_shape."
        )
    rank[0] = max(rank[0], 0)
    for axis in range(rank[0]):
        dims[axis] = max(dims[axis], 0)
    return WF_OK


cdef int take_one(Call* call, const List* items, int64_t index, Tensor* declared) noexcept nogil:
    cdef Tensor* result = call.outputs[0]
    cdef int rank, dtype = call.code.output_dtypes[0]
    cdef int64_t dims[WF_MAX_RANK]
    cdef Tensor window
    cdef const Tensor* item
    if has_item(items, index):
        item = peek(items, index, &window)
        if result.has_fixed_data and has_dims(result, item.rank, item.dims):
            memcpy(result.data, item.data, byte_size(item))
            return WF_OK
        return element_dims(call, declared, item, &rank, dims) or assign(result, item)
    if dtype == WF_VARIANT:
        return zeros(<wf_context*>call)
    return (
        absent_dims(call, items, declared, &rank, dims, False)
        or resize(result, dtype, rank, dims)
        or fill_zeros(result)
    )


cdef inline int64_t index_at(const Tensor* indices, int64_t position) noexcept nogil:
    return wf_index(indices.data, indices.dtype, position) if indices else position


cdef int take_many(Call* call, const List* items, Tensor* indices, Tensor* declared) noexcept nogil:
    """Without indices, the whole list."""
    cdef Tensor* result = call.outputs[0]
    cdef int64_t position, count = indices.count if indices else items.length
    cdef int64_t dims[WF_MAX_RANK + 1]
    cdef Tensor window, row
    cdef const Tensor* item = NULL
    cdef int rank, status
    if not is_plain(call.code.output_dtypes[0]) and call.code.output_dtypes[0] != WF_STRING:
        return refuse(call, "Lists and resources cannot be stacked.")
    for position in range(count):
        if has_item(items, index_at(indices, position)):
            item = peek(items, index_at(indices, position), &window)
            break
    dims[0] = count
    status = (
        element_dims(call, declared, item, &rank, dims + 1)
        if item
        else absent_dims(call, items, declared, &rank, dims + 1, count == 0)
    ) or resize(result, call.code.output_dtypes[0], rank + 1, dims)
    if status or not mutable_data(result, HOST):
        return status or WF_RESOURCE_EXHAUSTED
    row.has_fixed_data = True
    for position in range(count):
        row_of(result, position, &row)
        if has_item(items, index_at(indices, position)):
            item = peek(items, index_at(indices, position), &window)
            if not has_dims(item, rank, dims + 1):
                return refuse_shape(call, item, rank, dims + 1)
            copy(&row, item)
        elif row.dtype != WF_STRING:
            memset(row.data, 0, byte_size(&row))
    return WF_OK


cdef inline int check_dtype(Call* call, const List* items) noexcept nogil:
    if items.dtype and items.dtype != call.code.output_dtypes[0]:
        return refuse(call, "The tensor array holds another dtype than is asked for.")
    return WF_OK


cdef inline int take(Call* call, bint is_strict) noexcept nogil:
    """The inputs are the list, the indices and the element shape."""
    cdef List* items = list_at(call, 0)
    cdef Tensor* indices = call.inputs[1]
    cdef int64_t position, index = 0
    if indices.rank > 1:
        return refuse(call, "The indices of a tensor array must be a scalar or a vector.")
    for position in range(indices.count):
        index = wf_index(indices.data, indices.dtype, position)
        if index < 0 or (is_strict and index >= items.length):
            return refuse_index(call, index, items.length)
    if indices.rank:
        return check_dtype(call, items) or take_many(call, items, indices, call.inputs[2])
    return check_dtype(call, items) or take_one(call, items, index, call.inputs[2])


cdef int take_within(wf_context* context) noexcept nogil:
    return take(<Call*>context, True)


cdef int take_or_zeros(wf_context* context) noexcept nogil:
    return take(<Call*>context, False)


cdef int stack(wf_context* context) noexcept nogil:
    cdef Call* call = <Call*>context
    cdef List* items = list_at(call, 0)
    return check_dtype(call, items) or take_many(call, items, NULL, call.inputs[1])


cdef wf_kernel kernels[14]
ZEROS = export(&kernels[0], zeros)
RESERVE = export(&kernels[1], reserve)
CHANGE_LENGTH = export(&kernels[2], change_length)
LENGTH = export(&kernels[3], length)
PUSH = export(&kernels[4], push)
ADD = export(&kernels[5], add)
WRITE_WITHIN = export(&kernels[6], write_within)
WRITE_GROWING = export(&kernels[7], write_growing)
WRITE_ADDING = export(&kernels[8], write_adding)
ERASE = export(&kernels[9], erase)
TAKE_WITHIN = export(&kernels[10], take_within)
TAKE_OR_ZEROS = export(&kernels[11], take_or_zeros)
STACK = export(&kernels[12], stack)
ASSEMBLE = export(&kernels[13], assemble)
