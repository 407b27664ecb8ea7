"""Lists of tensors: tensor arrays, the values that a loop saves, and the gradients of both.

An item may be absent. In a gradient that means zero, so the empty list is the zero of any list.
"""

from libc.string cimport memcpy, memset

from weirflow.runtime.abi cimport WF_INVALID_ARGUMENT, WF_OK, WF_RESOURCE_EXHAUSTED, WF_VARIANT
from weirflow.runtime.allocator cimport allocate, release
from weirflow.runtime.context cimport LAST_USE, flags_of
from weirflow.runtime.tensor cimport (
    SMALL_BYTES, Buffer, assign, byte_size, finalize, has_dims, initialize, is_exclusive, is_plain,
    make_exclusive, move, new_object, payload, resize, retain
)


cdef inline Tensor** boxes(const List* items) noexcept nogil:
    return <Tensor**>items.block


cdef inline size_t block_size(const List* items, int64_t capacity) noexcept nogil:
    return capacity * (sizeof(Tensor*) if items.is_boxed else items.item_bytes + 1)


cdef void destroy(Buffer* buffer) noexcept nogil:
    cdef List* items = <List*>payload(buffer)
    if items.is_boxed:
        set_length(items, 0)
    release(items.block, block_size(items, items.capacity))
    finalize(&items.first)


cdef List* new_list(Tensor* handle, int64_t length) noexcept nogil:
    cdef List* items = <List*>new_object(handle, WF_VARIANT, sizeof(List), destroy)
    if items:
        items.length = length
        initialize(&items.first)
    return items


cdef bint has_item(const List* items, int64_t index) noexcept nogil:
    if index >= items.capacity:
        return False
    return boxes(items)[index] != NULL if items.is_boxed else items.present[index]


cdef const Tensor* peek(const List* items, int64_t index, Tensor* window) noexcept nogil:
    """An item that is present, valid until the list changes. `window` needs no setting up."""
    if items.is_boxed:
        return boxes(items)[index]
    window.data, window.buffer = items.block + index * items.item_bytes, NULL
    window.dtype, window.rank = items.dtype, items.first.rank
    window.dims, window.count = <int64_t*>items.first.dims, items.first.count
    return window


cdef int reserve(List* items, int64_t needed) noexcept nogil:
    cdef int64_t old = items.capacity, capacity = max(needed, 2 * old, 16)
    if needed > (<int64_t>1) << 40:
        return WF_RESOURCE_EXHAUSTED
    cdef char* block = <char*>allocate(block_size(items, capacity))
    if not block:
        return WF_RESOURCE_EXHAUSTED
    if items.is_boxed:
        memset(block, 0, capacity * sizeof(Tensor*))
        if old:
            memcpy(block, items.block, old * sizeof(Tensor*))
    else:
        memset(block + capacity * items.item_bytes, 0, capacity)
        if old:
            memcpy(block, items.block, old * items.item_bytes)
            memcpy(block + capacity * items.item_bytes, items.present, old)
        items.present = <uint8_t*>block + capacity * items.item_bytes
    release(items.block, block_size(items, old))
    items.block, items.capacity = block, capacity
    return WF_OK


cdef int box(List* items) noexcept nogil:
    """Give each item a tensor of its own, since one of another shape is coming."""
    cdef List packed = items[0]  # Its `first` still points to the dims in `items`.
    cdef Tensor window
    cdef int64_t index
    cdef int status = WF_OK
    items.is_boxed, items.block, items.capacity = True, NULL, 0
    for index in range(packed.capacity):
        if not status and packed.present[index]:
            status = put(items, index, peek(&packed, index, &window))
    release(packed.block, block_size(&packed, packed.capacity))
    return status


cdef int put(List* items, int64_t index, const Tensor* item) noexcept nogil:
    cdef int status = WF_OK
    if not items.dtype:
        status = resize(&items.first, item.dtype, item.rank, item.dims)
        items.dtype, items.item_bytes = item.dtype, byte_size(item)
        items.is_boxed = items.item_bytes > SMALL_BYTES or not is_plain(item.dtype)
    elif item.dtype != items.dtype:
        return WF_INVALID_ARGUMENT
    elif not items.is_boxed and not has_dims(&items.first, item.rank, item.dims):
        status = box(items)
    if not status and index >= items.capacity:
        status = reserve(items, index + 1)
    if status:
        return status
    items.length = max(items.length, index + 1)
    if not items.is_boxed:
        memcpy(items.block + index * items.item_bytes, item.data, items.item_bytes)
        items.present[index] = True
        return WF_OK
    if not boxes(items)[index]:
        boxes(items)[index] = <Tensor*>allocate(sizeof(Tensor))
        if not boxes(items)[index]:
            return WF_RESOURCE_EXHAUSTED
        initialize(boxes(items)[index])
    status = retain(boxes(items)[index], item)
    if status:
        remove(items, index)
    return status


cdef int add_item(List* items, int64_t index, const Tensor* item) noexcept nogil:
    cdef Tensor window
    cdef List* inner
    if not has_item(items, index):
        return put(items, index, item)
    cdef Tensor* total = <Tensor*>peek(items, index, &window)
    if total.dtype != item.dtype or not has_dims(total, item.rank, item.dims):
        return WF_INVALID_ARGUMENT
    if item.dtype == WF_VARIANT:
        inner = writable(total)
        return add_list(inner, <List*>item.data) if inner else WF_RESOURCE_EXHAUSTED
    if make_exclusive(total):
        return WF_RESOURCE_EXHAUSTED
    if not accumulate(item.dtype, total.data, item.data, item.count, False):
        return WF_INVALID_ARGUMENT
    return WF_OK


cdef int add_list(List* total, const List* more) noexcept nogil:
    cdef Tensor window
    cdef int64_t index
    cdef int status
    total.length = max(total.length, more.length)
    for index in range(min(more.length, more.capacity)):
        if has_item(more, index):
            status = add_item(total, index, peek(more, index, &window))
            if status:
                return status
    return WF_OK


cdef void remove(List* items, int64_t index) noexcept nogil:
    if not has_item(items, index):
        return
    if items.is_boxed:
        finalize(boxes(items)[index])
        release(boxes(items)[index], sizeof(Tensor))
        boxes(items)[index] = NULL
    else:
        items.present[index] = False


cdef void set_length(List* items, int64_t length) noexcept nogil:
    cdef int64_t index
    for index in range(length, min(items.length, items.capacity)):
        remove(items, index)
    items.length = length


cdef List* writable(Tensor* handle) noexcept nogil:
    cdef Tensor fresh
    if is_exclusive(handle):
        return <List*>handle.data
    initialize(&fresh)
    cdef List* items = new_list(&fresh, 0)
    if not items or add_list(items, <List*>handle.data) or move(handle, &fresh):
        items = NULL
    finalize(&fresh)
    return items


cdef List* updated(Call* call) noexcept nogil:
    cdef Tensor* result = call.outputs[0]
    if result == call.inputs[0]:
        return writable(result)
    if flags_of(call, 0) & LAST_USE:
        return NULL if move(result, call.inputs[0]) else writable(result)
    return NULL if assign(result, call.inputs[0]) else writable(result)
