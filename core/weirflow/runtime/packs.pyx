"""The packed copies of constants that are in use, so that each is made and held only once.

A model is compiled for several shapes, prepared for many more, and laid out again for each thread
that runs it. Its weights are the same in all of them.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from weirflow.runtime.allocator cimport allocate, release
from weirflow.runtime.platform cimport atomic_add, pthread_atfork, spin_lock, spin_unlock
from weirflow.runtime.tensor cimport drop

cdef enum:
    BUCKETS = 1021

cdef int64_t lock = 0
cdef Pack* table[BUCKETS]


cdef inline Pack** bucket_of(const wf_packing* how) noexcept nogil:
    return &table[<size_t>how.data % BUCKETS]


cdef Pack* find(const wf_packing* how, Pack* fresh) noexcept nogil:
    """A new reference to an equal pack. Failing that, `fresh`, which joins the table."""
    spin_lock(&lock)
    cdef Pack* pack = bucket_of(how)[0]
    while pack and memcmp(&pack.how, how, sizeof(wf_packing)):
        pack = pack.next
    if pack:
        pack.references += 1
    elif fresh:
        pack, fresh.next = fresh, bucket_of(how)[0]
        bucket_of(how)[0] = fresh
    spin_unlock(&lock)
    return pack


cdef Pack* take_pack(Buffer* source, const wf_packing* how, const void* argument) noexcept nogil:
    cdef Pack* pack = find(how, NULL)
    if pack:
        return pack
    cdef Pack* fresh = <Pack*>allocate(sizeof(Pack))
    if not fresh:
        return NULL
    atomic_add(&source.references, 1)
    fresh.references, fresh.source, fresh.data = 1, source, allocate(how.bytes)
    memcpy(&fresh.how, how, sizeof(wf_packing))
    if fresh.data:
        how.fill(argument, how.data, fresh.data)
        pack = find(how, fresh)  # Another thread may have been quicker.
    if pack != fresh:
        destroy(fresh)
    return pack


cdef void drop_pack(Pack* pack) noexcept nogil:
    cdef Pack** link = bucket_of(&pack.how)
    spin_lock(&lock)
    pack.references -= 1
    cdef bint is_last = not pack.references
    if is_last:
        while link[0] != pack:
            link = &link[0].next
        link[0] = pack.next
    spin_unlock(&lock)
    if is_last:
        destroy(pack)


cdef void destroy(Pack* pack) noexcept nogil:
    release(pack.data, pack.how.bytes)
    drop(pack.source)
    release(pack, sizeof(Pack))


cdef void before_fork() noexcept nogil:
    spin_lock(&lock)


cdef void after_fork() noexcept nogil:
    spin_unlock(&lock)


pthread_atfork(before_fork, after_fork, after_fork)
