/* The loops that generate.py prints. */
#ifndef WEIRFLOW_LOOPS_H
#define WEIRFLOW_LOOPS_H

#include "weirflow_simd.h"

/* Computes n elements. `out` is either the same memory as an operand, or apart from it. */
#define LOOP(name) \
    void name(int64_t n, void *out, const void *in0, const void *in1, const void *in2)
typedef LOOP(loop_function);

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* One operation on one dtype. */
typedef struct loop_family {
    loop_function *variants[8]; /* bit i of the index: operand i is one value; [0] always exists */
    float nanoseconds;          /* for each element */
    uint8_t result_size;
    uint8_t operand_sizes[3]; /* 0 where there is no such operand */
} loop_family;

typedef const loop_family loop_families[];
WF_SIMD_DECLARE(loop_families, loop_table);

#endif
