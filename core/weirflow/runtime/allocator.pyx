"""A pooling allocator: a stack of free blocks for each size, so the warmest is reused first."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memset
from posix.stdlib cimport posix_memalign

from weirflow.runtime.platform cimport (
    IS_SANITIZED, highest_bit, prefer_huge_pages, pthread_atfork, spin_lock, spin_unlock
)

import os


cdef extern from "<dlfcn.h>":
    void* RTLD_DEFAULT
    void* dlsym(void*, const char*)


cdef enum:
    CLASSES = 256
    HUGE = 4 << 20
    SPARE = 32 << 20  # Free blocks may add up to this more than was ever live at once,
    MOST_CACHED = 512 << 20  # and never to more than this.

# A larger request would be granted by an overcommitting system, and the process killed later.
cdef size_t largest = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

# The address sanitizer sees a block's end, and its use after release, only if blocks are exact and
# really freed. It may have been loaded for the kernels alone.
cdef bint is_watched = IS_SANITIZED or dlsym(RTLD_DEFAULT, "__asan_init") != NULL

cdef int64_t lock = 0  # Guards all that follows.
cdef void* free_blocks[CLASSES]  # Each block's first word points to the next.
cdef int64_t cached = 0, live = 0, peak = 0, live_count = 0
cdef int64_t grants_left = -1


cdef size_t rounded(size_t size) noexcept nogil:
    """The size of the block that serves a request: four steps for each doubling."""
    if is_watched:
        return max(size, <size_t>64)
    if size <= 256:
        return 64 if size <= 64 else (size + 63) & ~(<size_t>63)
    cdef size_t step = (<size_t>1) << (highest_bit(size - 1) - 2)
    return (size + step - 1) & ~(step - 1)


cdef inline int class_of(size_t size) noexcept nogil:
    cdef int bit = highest_bit(size)
    return 4 * bit + ((size >> (bit - 2)) & 3)


cdef void* allocate(size_t size) noexcept nogil:
    global cached, live, peak, live_count, grants_left
    if size > largest:
        return NULL
    size = rounded(size)
    cdef void** stack = &free_blocks[class_of(size)]
    spin_lock(&lock)
    if grants_left >= 0:
        grants_left -= 1
        if grants_left < 0:
            spin_unlock(&lock)
            return NULL
    cdef void* block = stack[0]
    if block:
        stack[0] = (<void**>block)[0]
        cached -= size
    live += size
    live_count += 1
    peak = max(peak, live)
    cdef bint hoarding = cached > peak + SPARE
    spin_unlock(&lock)
    return block if block else from_system(size, hoarding)


cdef void* from_system(size_t size, bint hoarding) noexcept nogil:
    global live, live_count
    cdef void* block = NULL
    if hoarding or posix_memalign(&block, 64, size):
        drop_cache()
        if posix_memalign(&block, 64, size):
            spin_lock(&lock)
            live -= size
            live_count -= 1
            spin_unlock(&lock)
            return NULL
    if size >= HUGE:
        prefer_huge_pages(block, size)
    return block


cdef void* allocate_zeroed(size_t size) noexcept nogil:
    cdef void* block = allocate(size)
    return memset(block, 0, size) if block else NULL


cdef void release(void* block, size_t size) noexcept nogil:
    global cached, live, live_count
    if not block:
        return
    size = rounded(size)
    cdef void** stack = &free_blocks[class_of(size)]
    spin_lock(&lock)
    live -= size
    live_count -= 1
    cdef bint keep = cached + <int64_t>size <= MOST_CACHED and not is_watched
    if keep:
        (<void**>block)[0] = stack[0]
        stack[0] = block
        cached += size
    spin_unlock(&lock)
    if not keep:
        free(block)


cdef void drop_cache() noexcept nogil:
    global cached
    cdef void* block
    cdef int index
    spin_lock(&lock)
    for index in range(CLASSES):
        while free_blocks[index]:
            block = free_blocks[index]
            free_blocks[index] = (<void**>block)[0]
            free(block)
    cached = 0
    spin_unlock(&lock)


cdef void before_fork() noexcept nogil:
    spin_lock(&lock)


cdef void after_fork() noexcept nogil:
    spin_unlock(&lock)


pthread_atfork(before_fork, after_fork, after_fork)


def trim():
    """Give the free blocks back, after work whose sizes will not come again."""
    drop_cache()


def live_blocks():
    """How many blocks are in use."""
    return live_count


def live_bytes():
    return live


def peak_bytes():
    """The most that was in use at once since `reset_peak`."""
    return peak


def reset_peak():
    global peak
    peak = live


def refuse_after(int64_t grants):
    """Make one allocation fail, after this many more; -1 for none. It tests the unwinding.

    Returns what was left of the previous count, which is -1 if that failure has happened.
    """
    global grants_left
    grants_left, grants = grants, grants_left
    return grants
