/* What Cython cannot spell: atomics, spin locks, clocks and processor features. */
#ifndef WEIRFLOW_PLATFORM_H
#define WEIRFLOW_PLATFORM_H

#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

#include "weirflow.h"

#if defined(__SANITIZE_ADDRESS__)
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif

static inline int64_t atomic_get(int64_t *p) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); }
static inline void atomic_set(int64_t *p, int64_t v) { __atomic_store_n(p, v, __ATOMIC_SEQ_CST); }

/* Returns the old value. */
static inline int64_t atomic_add(int64_t *p, int64_t v) {
    return __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST);
}

static inline int atomic_replace(int64_t *p, int64_t old, int64_t v) {
    return __atomic_compare_exchange_n(p, &old, v, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

enum { SHORT_WAIT = 1000 };

/* One step of a wait. Long waits yield, since the thread that we wait for may need this core. */
static inline void relax(int64_t attempt) {
    if (attempt > SHORT_WAIT) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The two halves of a lock's word. */
typedef struct __attribute__((may_alias)) {
    int32_t is_held, has_patient_waiter;
} spin_state;

/* A loop that takes a lock again at once would keep it from a waiter on its core for seconds, as
   it is hardly ever preempted between two turns. So it gives way to one that has waited long. */
static inline void spin_lock(int64_t *lock) {
    spin_state *state = (spin_state *)lock;
    if (__atomic_load_n(&state->has_patient_waiter, __ATOMIC_RELAXED)) {
        __atomic_store_n(&state->has_patient_waiter, 0, __ATOMIC_RELAXED);
        sched_yield();
    }
    for (int64_t attempt = 0; __atomic_exchange_n(&state->is_held, 1, __ATOMIC_ACQUIRE); attempt++) {
        if (attempt > SHORT_WAIT) __atomic_store_n(&state->has_patient_waiter, 1, __ATOMIC_RELAXED);
        relax(attempt);
    }
}

static inline void spin_unlock(int64_t *lock) {
    __atomic_store_n(&((spin_state *)lock)->is_held, 0, __ATOMIC_RELEASE);
}

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int multiply_overflows(int64_t a, int64_t b, int64_t *product) {
    return __builtin_mul_overflow(a, b, product);
}

static inline int highest_bit(uint64_t value) { return 63 - __builtin_clzll(value); }

static inline void prefer_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    uintptr_t page = ((uintptr_t)start + 4095) & ~(uintptr_t)4095;
    madvise((void *)page, bytes - (page - (uintptr_t)start), MADV_HUGEPAGE);
#endif
}

static inline int widest_isa(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return WF_ISA_BASE;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
               ? WF_ISA_AVX512
               : WF_ISA_AVX2;
#else
    return WF_ISA_BASE;
#endif
}

#endif
