from libc.stdint cimport int32_t, int64_t

from weirflow.runtime.abi cimport WF_RESOURCE, WF_STRING, WF_VARIANT, wf_item_size
from weirflow.runtime.platform cimport atomic_get

cdef enum:
    FEW_DIMS = 6
    FEW_BYTES = 32
    HEADER_BYTES = 64  # A buffer's payload starts this far after it.
    # Tensors up to this size are cheaper to copy than to share: they live in a plan's arena, and
    # side by side in a list.
    SMALL_BYTES = 2048

cdef enum Place:
    HOST = 0


cdef struct Buffer:
    int64_t references  # atomic
    size_t capacity  # of the payload
    void (*destroy)(Buffer*) noexcept nogil  # NULL where the payload is plain elements
    void* owner  # the Python object whose memory this stands for, or NULL
    bint is_borrowed  # the owner's user may change it once the run is over


cdef struct Tensor:  # Starts as wf_tensor does. It points into itself, so never copy the struct.
    void* data  # NULL until mutable_data; then `few_bytes`, the arena, or inside `buffer`
    int64_t* dims  # `few_dims`, or an owned block for WF_MAX_RANK
    int64_t count
    int32_t dtype
    int32_t rank
    Buffer* buffer  # one reference, or NULL
    bint has_fixed_shape  # a plan relies on these dims, so resize accepts no others
    bint has_fixed_data  # it lives in a plan's arena, so whatever is assigned to it is copied
    int64_t few_dims[FEW_DIMS]
    int64_t few_bytes[4]  # FEW_BYTES, aligned


# Those that give an int give a wf_status, and leave the target safe to clear.
cdef void initialize(Tensor* tensor) noexcept nogil
cdef void finalize(Tensor* tensor) noexcept nogil
cdef void drop(Buffer* buffer) noexcept nogil
cdef int resize(Tensor* tensor, int dtype, int rank, const int64_t* dims) noexcept nogil
cdef void* mutable_data(Tensor* tensor, Place place) noexcept nogil  # contents undefined, or NULL
cdef int fill_zeros(Tensor* tensor) noexcept nogil
cdef int view(Tensor* target, const Tensor* source, int64_t offset) noexcept nogil  # once resized
cdef int copy(Tensor* target, const Tensor* source) noexcept nogil  # once resized
cdef int assign(Tensor* target, const Tensor* source) noexcept nogil  # shares the buffer
cdef int retain(Tensor* target, const Tensor* source) noexcept nogil  # assign, to outlast a run
cdef int move(Tensor* target, Tensor* source) noexcept nogil  # assign, and clear the source
cdef int make_exclusive(Tensor* tensor) noexcept nogil  # copy on write
cdef int adopt(Tensor* tensor, object owner, void* data, bint is_borrowed) noexcept
cdef void* new_object(
    Tensor* tensor, int dtype, size_t size, void (*destroy)(Buffer*) noexcept nogil
) noexcept nogil  # a scalar list or resource: its zeroed payload, or NULL


cdef inline void clear(Tensor* tensor) noexcept nogil:
    """Give up the buffer. The dims stay."""
    cdef Buffer* buffer = tensor.buffer
    if buffer:
        tensor.buffer = NULL
        tensor.data = NULL
        drop(buffer)


cdef inline void* payload(Buffer* buffer) noexcept nogil:
    return <char*>buffer + HEADER_BYTES


cdef inline int64_t byte_size(const Tensor* tensor) noexcept nogil:
    return tensor.count * wf_item_size(tensor.dtype)


cdef inline bint is_plain(int dtype) noexcept nogil:
    return dtype != WF_STRING and dtype != WF_RESOURCE and dtype != WF_VARIANT


cdef inline bint is_exclusive(const Tensor* tensor) noexcept nogil:
    """Whether it holds the only reference to a buffer of our own."""
    cdef Buffer* buffer = <Buffer*>tensor.buffer
    return buffer and not buffer.owner and atomic_get(&buffer.references) == 1


cdef inline bint has_dims(const Tensor* tensor, int rank, const int64_t* dims) noexcept nogil:
    cdef int axis
    if tensor.rank != rank:
        return False
    for axis in range(rank):
        if tensor.dims[axis] != dims[axis]:
            return False
    return True
