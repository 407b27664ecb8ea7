from libc.stdint cimport int64_t, uint64_t


cdef extern from "platform.h" nogil:
    bint IS_SANITIZED
    int64_t atomic_get(int64_t*)
    void atomic_set(int64_t*, int64_t)
    int64_t atomic_add(int64_t*, int64_t)
    bint atomic_replace(int64_t*, int64_t, int64_t)
    void relax(int64_t attempt)
    void spin_lock(int64_t*)
    void spin_unlock(int64_t*)
    int64_t nanoseconds()
    bint multiply_overflows(int64_t, int64_t, int64_t*)
    int highest_bit(uint64_t)
    void prefer_huge_pages(void*, size_t)
    int widest_isa()


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(
        void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil
    )
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)


cdef extern from "shutdown.h":  # Every module that says `with gil` needs it.
    pass
