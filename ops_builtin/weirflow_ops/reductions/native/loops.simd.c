/* Instantiates loops_template.h for each dtype and combiner. */
#include <float.h>
#include <math.h>

#include "loops.h"

#pragma GCC diagnostic ignored "-Wtautological-compare" /* the test for NaN, on integers */

#define INLINE static inline __attribute__((always_inline))
#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
#define OF(name) PASTE(name, T)

/* A long row is summed in as many lanes as fill GROUP_BYTES, whatever the instruction set. */
#define GROUP_BYTES 128
#define GROUP ((int)(GROUP_BYTES / sizeof(T)))
#define LANES ((int)(WF_VECTOR_BYTES / sizeof(T)))
#define VECTORS (GROUP_BYTES / WF_VECTOR_BYTES)

/* The group that starts n bytes in is a mask of a group's last n bytes. */
static const int8_t zeros_then_ones[2 * GROUP_BYTES] = {[GROUP_BYTES ... 2 * GROUP_BYTES - 1] = -1};

#define DEFINE_LOOPS(how)                                                                        \
    static void OF(rows_##how)(const void *x, void *y, int64_t rows, int64_t length) {           \
        OF(rows)(how, x, y, rows, length);                                                       \
    }                                                                                            \
    static void OF(columns_##how)(const void *x, void *y, int64_t length, int64_t width,         \
                                  int64_t stride) {                                              \
        OF(columns)(how, x, y, length, width, stride);                                           \
    }                                                                                            \
    static void OF(gather_##how)(const void *x, void *y, const int64_t *offsets, int64_t length, \
                                 int64_t width) {                                                \
        OF(gather)(how, x, y, offsets, length, width);                                           \
    }                                                                                            \
    static void OF(scatter_##how)(const void *x, void *y, const wf_tensor *ids, int64_t width) { \
        OF(scatter)(how, x, y, ids, width);                                                      \
    }                                                                                            \
    static void OF(fill_##how)(void *y, int64_t count, int finite) {                             \
        OF(fill)(how, y, count, finite);                                                         \
    }                                                                                            \
    static int64_t OF(position_##how)(const void *x, int64_t length, int64_t stride) {           \
        return OF(position)(how, x, length, stride);                                             \
    }                                                                                            \
    static void OF(positions_##how)(const void *x, int32_t *found, int64_t length,               \
                                    int64_t width, int64_t stride) {                             \
        OF(positions)(how, x, found, length, width, stride);                                     \
    }                                                                                            \
    static const reduce_loops OF(how) = {                                                        \
        OF(rows_##how), OF(columns_##how),  OF(gather_##how),   OF(scatter_##how),               \
        OF(fill_##how), OF(position_##how), OF(positions_##how)};

#define DEFINE_ALL_LOOPS DEFINE_LOOPS(SUM) DEFINE_LOOPS(PROD) DEFINE_LOOPS(MAX) DEFINE_LOOPS(MIN)

#define T float
#define BITS int32_t
#define LOWEST -INFINITY
#define HIGHEST INFINITY
#define LARGEST_FINITE FLT_MAX
#include "loops_template.h"
DEFINE_ALL_LOOPS
#undef T

#define T double
#define BITS int64_t
#define LOWEST -INFINITY
#define HIGHEST INFINITY
#define LARGEST_FINITE DBL_MAX
#include "loops_template.h"
DEFINE_ALL_LOOPS
#undef T

#define T int32_t
#define BITS int32_t
#define LOWEST INT32_MIN
#define HIGHEST INT32_MAX
#define LARGEST_FINITE INT32_MAX
#include "loops_template.h"
DEFINE_ALL_LOOPS
#undef T

#define T int64_t
#define BITS int64_t
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#define LARGEST_FINITE INT64_MAX
#include "loops_template.h"
DEFINE_ALL_LOOPS
#undef T

#define T int8_t /* bool */
#define BITS int8_t
#define LOWEST 0
#define HIGHEST 1
#define LARGEST_FINITE 1
#include "loops_template.h"
DEFINE_LOOPS(MAX)
DEFINE_LOOPS(MIN)
#undef T

#define CHOOSE(T) (how == SUM ? &SUM_##T : how == PROD ? &PROD_##T : CHOOSE_EXTREME(T))
#define CHOOSE_EXTREME(T) (how == MAX ? &MAX_##T : &MIN_##T)

const reduce_loops *WF_SIMD(find_loops)(int dtype, enum combiner how) {
    switch (dtype) {
    case WF_FLOAT32: return CHOOSE(float);
    case WF_FLOAT64: return CHOOSE(double);
    case WF_INT32: return CHOOSE(int32_t);
    case WF_INT64: return CHOOSE(int64_t);
    default: return CHOOSE_EXTREME(int8_t);
    }
}
