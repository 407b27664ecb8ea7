# Blocks are 64-byte aligned. `allocate` gives NULL when there is no memory. `release` takes the
# size that was asked for, or that size rounded, and accepts NULL.
cdef size_t rounded(size_t size) noexcept nogil
cdef void* allocate(size_t size) noexcept nogil
cdef void* allocate_zeroed(size_t size) noexcept nogil
cdef void release(void* block, size_t size) noexcept nogil
