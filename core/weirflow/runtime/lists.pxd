from libc.stdint cimport int64_t, uint8_t

from weirflow.runtime.context cimport Call
from weirflow.runtime.tensor cimport Tensor


cdef struct List:  # The payload of a variant tensor. Only its last holder may change it.
    int dtype  # of the items; 0 until there is one
    int64_t length
    int64_t capacity  # items from here on are absent, whatever the length
    # Small items of one shape lie side by side in `block`, with a flag each in `present`.
    # Otherwise the list is boxed: `block` holds a pointer to a Tensor, or NULL, for each.
    bint is_boxed
    int64_t item_bytes
    char* block
    uint8_t* present
    Tensor first  # no data: the dtype and dims of the first item that came


cdef extern from "accumulate.h" nogil:
    bint accumulate(int dtype, void* total, const void* items, int64_t count, bint subtract)


# Those that give an int give a wf_status. Indices are not negative.
cdef List* new_list(Tensor* handle, int64_t length) noexcept nogil  # NULL without memory
cdef List* writable(Tensor* handle) noexcept nogil  # copy on write; NULL without memory
cdef List* updated(Call* call) noexcept nogil  # input 0 as output 0, writable
cdef bint has_item(const List* items, int64_t index) noexcept nogil
cdef const Tensor* peek(const List* items, int64_t index, Tensor* window) noexcept nogil
cdef int put(List* items, int64_t index, const Tensor* item) noexcept nogil  # lengthens the list
cdef int add_item(List* items, int64_t index, const Tensor* item) noexcept nogil
cdef int add_list(List* total, const List* more) noexcept nogil
cdef void remove(List* items, int64_t index) noexcept nogil  # leaves it absent
cdef void set_length(List* items, int64_t length) noexcept nogil
