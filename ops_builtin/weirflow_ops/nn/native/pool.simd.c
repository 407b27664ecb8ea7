/* Instantiates pool_template.h for float32 and float64, at each width of vector. */
#include "pool.h"
#include "vectors.h"

#define OF(name) PASTE(PASTE(name, T), BYTES)

/* The sizes of a window, and the distances between its elements in the input. */
typedef struct window {
    int64_t planes, rows, columns;
    int64_t plane_step, row_step, column_step;
} window;

#define FOR_EACH_POSITION(at, w, first)                                                     \
    for (int64_t p_ = 0; p_ < w->planes; p_++)                                              \
        for (int64_t r_ = 0; r_ < w->rows; r_++)                                            \
            for (int64_t c_ = 0, at = first + p_ * w->plane_step + r_ * w->row_step;        \
                 c_ < w->columns; c_++, at += w->column_step)

#define DEFINE_LOOP(kind)                                                                   \
    static void OF(kind)(const pool_shape *shape, const pool_image *image, int64_t plane,   \
                         int64_t row) {                                                     \
        OF(one_row)(kind, *shape, *image, plane, row);                                      \
    }

#define T float
#define BITS int32_t
#define BYTES 4
#include "pool_template.h"
#define BYTES 16
#include "pool_template.h"
#if WF_VECTOR_BYTES >= 32
#define BYTES 32
#include "pool_template.h"
#endif
#if WF_VECTOR_BYTES >= 64
#define BYTES 64
#include "pool_template.h"
#endif
#undef T
#undef BITS

#define T double
#define BITS int64_t
#define BYTES 8
#include "pool_template.h"
#define BYTES WF_VECTOR_BYTES
#include "pool_template.h"

pool_loop *WF_SIMD(find_pool_loop)(enum pooling kind, int dtype, int64_t channels) {
    int64_t bytes = channels * wf_item_size(dtype);
    if (dtype == WF_FLOAT64 && bytes < WF_VECTOR_BYTES) return loops_double_8[kind];
    if (dtype == WF_FLOAT64) return PASTE(loops_double, WF_VECTOR_BYTES)[kind];
    if (bytes >= WF_VECTOR_BYTES) return PASTE(loops_float, WF_VECTOR_BYTES)[kind];
#if WF_VECTOR_BYTES > 32
    if (bytes >= 32) return loops_float_32[kind];
#endif
    return (bytes >= 16 ? loops_float_16 : loops_float_4)[kind];
}
