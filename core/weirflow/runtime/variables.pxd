from libc.stdint cimport int64_t

from weirflow.runtime.tensor cimport Tensor


cdef struct Cell:  # The payload of a resource tensor.
    int64_t lock  # a spin lock over `value`; its holder never waits for the GIL
    Tensor value  # its dtype is 0 until it is first assigned
    # A GPU may hold the value too, or alone. Each side fetches it from the other when it must.
    void* remote  # owned: the last tensor that a GPU published, or NULL
    bint is_mirrored  # `remote` is the value
    bint is_stale  # `value` is not
    int64_t version  # counts the changes
    char name[96]
    Cell* older  # All cells are in one ring, so that a fork can wait for their updates.
    Cell* newer


cdef Cell* new_cell(Tensor* handle, const char* name) noexcept nogil  # NULL without memory
