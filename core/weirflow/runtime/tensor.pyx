"""A tensor: a dtype, dims, and a reference-counted buffer that is taken at the first write.

The elements of a string tensor are the `bytes` objects of a NumPy array, which its buffer owns.
"""

cimport numpy as cnp
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.string cimport memcpy, memmove, memset

from weirflow.runtime.abi cimport (
    WF_INTERNAL, WF_INVALID_ARGUMENT, WF_MAX_RANK, WF_OK, WF_RESOURCE_EXHAUSTED
)
from weirflow.runtime.allocator cimport allocate, release, rounded
from weirflow.runtime.platform cimport atomic_add, multiply_overflows

import numpy as np

cnp.import_array()

SMALL = SMALL_BYTES


cdef void initialize(Tensor* tensor) noexcept nogil:
    tensor.data = NULL
    tensor.dims = tensor.few_dims
    tensor.count = 1
    tensor.dtype = tensor.rank = 0
    tensor.buffer = NULL
    tensor.has_fixed_shape = tensor.has_fixed_data = False


cdef void finalize(Tensor* tensor) noexcept nogil:
    clear(tensor)
    if tensor.dims != tensor.few_dims:
        release(tensor.dims, WF_MAX_RANK * sizeof(int64_t))
        tensor.dims = tensor.few_dims
        tensor.rank = 0


cdef Buffer* new_buffer(size_t size) noexcept nogil:
    cdef Buffer* buffer = <Buffer*>allocate(HEADER_BYTES + size)
    if buffer:
        buffer.references = 1
        buffer.capacity = rounded(HEADER_BYTES + size) - HEADER_BYTES
        buffer.destroy = NULL
        buffer.owner = NULL
        buffer.is_borrowed = False
    return buffer


cdef void drop(Buffer* buffer) noexcept nogil:
    if atomic_get(&buffer.references) == 1 or atomic_add(&buffer.references, -1) == 1:
        if buffer.destroy:
            buffer.destroy(buffer)
        release(buffer, HEADER_BYTES + buffer.capacity)


cdef int resize(Tensor* tensor, int dtype, int rank, const int64_t* dims) noexcept nogil:
    cdef int64_t count = 1, bound = 16
    cdef int64_t* many_dims
    cdef int axis
    if tensor.dtype == dtype and has_dims(tensor, rank, dims):
        return WF_OK
    if tensor.has_fixed_shape:
        return WF_INTERNAL
    if not 0 <= rank <= WF_MAX_RANK:
        return WF_INVALID_ARGUMENT
    for axis in range(rank):
        if dims[axis] < 0:
            return WF_INVALID_ARGUMENT
        # Even an empty tensor's strides must fit.
        if multiply_overflows(bound, max(dims[axis], 1), &bound):
            return WF_RESOURCE_EXHAUSTED
        count *= dims[axis]
    if rank > FEW_DIMS and tensor.dims == tensor.few_dims:
        many_dims = <int64_t*>allocate(WF_MAX_RANK * sizeof(int64_t))
        if not many_dims:
            return WF_RESOURCE_EXHAUSTED
        tensor.dims = many_dims
    for axis in range(rank):
        tensor.dims[axis] = dims[axis]
    tensor.dtype, tensor.rank, tensor.count = dtype, rank, count
    return WF_OK


cdef void* mutable_data(Tensor* tensor, Place place) noexcept nogil:
    if tensor.has_fixed_data:
        return tensor.data
    cdef size_t size = byte_size(tensor)
    if tensor.dtype == WF_STRING:
        return new_strings(tensor)
    if is_exclusive(tensor) and not tensor.buffer.destroy and tensor.buffer.capacity >= size:
        tensor.data = payload(tensor.buffer)
        return tensor.data
    clear(tensor)
    if size <= FEW_BYTES:
        tensor.data = tensor.few_bytes
    else:
        tensor.buffer = new_buffer(size)
        tensor.data = payload(tensor.buffer) if tensor.buffer else NULL
    return tensor.data


cdef void* new_strings(Tensor* tensor) noexcept with gil:
    try:
        strings = np.full(tensor.count, b"", object)
    except (MemoryError, ValueError):
        return NULL
    return NULL if adopt(tensor, strings, cnp.PyArray_DATA(strings), False) else tensor.data


cdef int fill_zeros(Tensor* tensor) noexcept nogil:
    if not mutable_data(tensor, HOST):
        return WF_RESOURCE_EXHAUSTED
    if tensor.dtype != WF_STRING:
        memset(tensor.data, 0, byte_size(tensor))
    return WF_OK


cdef int copy(Tensor* target, const Tensor* source) noexcept nogil:
    if not mutable_data(target, HOST):
        return WF_RESOURCE_EXHAUSTED
    if target.dtype == WF_STRING:
        copy_strings(<void**>target.data, <void**>source.data, target.count)
    else:
        memcpy(target.data, source.data, byte_size(target))
    return WF_OK


cdef void copy_strings(void** target, void** source, int64_t count) noexcept with gil:
    cdef int64_t index
    for index in range(count):
        Py_INCREF(<object>source[index])
        Py_DECREF(<object>target[index])
        target[index] = source[index]


cdef int view(Tensor* target, const Tensor* source, int64_t offset) noexcept nogil:
    cdef Buffer* buffer = <Buffer*>source.buffer
    cdef char* data = <char*>source.data + offset
    cdef int64_t size = byte_size(target)
    if not buffer or target.has_fixed_data or (size <= FEW_BYTES and is_plain(target.dtype)):
        if not mutable_data(target, HOST):
            return WF_RESOURCE_EXHAUSTED
        memmove(target.data, data, size)
        return WF_OK
    atomic_add(&buffer.references, 1)
    clear(target)
    target.buffer, target.data = buffer, data
    return WF_OK


cdef int assign(Tensor* target, const Tensor* source) noexcept nogil:
    return resize(target, source.dtype, source.rank, source.dims) or view(target, source, 0)


cdef int retain(Tensor* target, const Tensor* source) noexcept nogil:
    if source.buffer and source.buffer.is_borrowed:
        return resize(target, source.dtype, source.rank, source.dims) or copy(target, source)
    return assign(target, source)


cdef int move(Tensor* target, Tensor* source) noexcept nogil:
    cdef int status = resize(target, source.dtype, source.rank, source.dims)
    if not status and source.buffer and not target.has_fixed_data:
        clear(target)
        target.buffer, target.data = source.buffer, source.data
        source.buffer, source.data = NULL, NULL
        return WF_OK
    status = status or view(target, source, 0)
    clear(source)
    return status


cdef int make_exclusive(Tensor* tensor) noexcept nogil:
    cdef Tensor fresh
    if not tensor.buffer or is_exclusive(tensor):
        return WF_OK
    initialize(&fresh)
    cdef int status = (
        resize(&fresh, tensor.dtype, tensor.rank, tensor.dims)
        or copy(&fresh, tensor)
        or move(tensor, &fresh)
    )
    finalize(&fresh)
    return status


cdef void drop_owner(Buffer* buffer) noexcept with gil:
    Py_DECREF(<object>buffer.owner)


cdef int adopt(Tensor* tensor, object owner, void* data, bint is_borrowed) noexcept:
    """Use a Python object's memory, read-only, keeping the object alive."""
    cdef Buffer* buffer = new_buffer(0)
    if not buffer:
        return WF_RESOURCE_EXHAUSTED
    Py_INCREF(owner)
    buffer.owner, buffer.destroy, buffer.is_borrowed = <void*>owner, drop_owner, is_borrowed
    clear(tensor)
    tensor.buffer, tensor.data = buffer, data
    return WF_OK


cdef void* new_object(
    Tensor* tensor, int dtype, size_t size, void (*destroy)(Buffer*) noexcept nogil
) noexcept nogil:
    clear(tensor)
    if resize(tensor, dtype, 0, NULL):
        return NULL
    tensor.buffer = new_buffer(size)
    if not tensor.buffer:
        return NULL
    tensor.buffer.destroy = destroy
    tensor.data = memset(payload(tensor.buffer), 0, size)
    return tensor.data
