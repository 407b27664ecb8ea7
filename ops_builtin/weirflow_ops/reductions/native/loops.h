/* The inner loops that reductions, segments and ArgMax share. */
#ifndef REDUCTIONS_LOOPS_H
#define REDUCTIONS_LOOPS_H

#include "weirflow_simd.h"

/* All is MIN, and Any is MAX, over bools. */
enum combiner { SUM, PROD, MAX, MIN };

/* Up to this many elements are combined one by one, in order, starting from the first. Compiled
 * plans inline such reductions and must get the same bits. */
#define SHORT_REDUCTION 32

/* Columns narrower than NARROW_COLUMNS are summed FOLDED_ROWS rows abreast. */
#define NARROW_COLUMNS 32
#define FOLDED_ROWS 16

#define SEARCHED_COLUMNS 512

/* One combiner on one dtype. Every `length` is at least 1. */
typedef struct reduce_loops {
    /* x[rows, length] -> y[rows] */
    void (*rows)(const void *x, void *y, int64_t rows, int64_t length);
    /* x[length, width] -> y[width], where the rows of x are `stride` elements apart */
    void (*columns)(const void *x, void *y, int64_t length, int64_t width, int64_t stride);
    /* y[j] combines x[offsets[i] + j] for each i, in order */
    void (*gather)(const void *x, void *y, const int64_t *offsets, int64_t length, int64_t width);
    /* y[ids[i], :] takes in x[i, :], unless ids[i] is negative */
    void (*scatter)(const void *x, void *y, const wf_tensor *ids, int64_t width);
    /* y[:] = what a reduction of nothing gives; with `finite`, never an infinity */
    void (*fill)(void *y, int64_t count, int finite);
    /* MAX and MIN only: the first position of the extreme that is not a NaN, or else 0 */
    int64_t (*position)(const void *x, int64_t length, int64_t stride);
    /* the same for each of up to SEARCHED_COLUMNS columns, of a length that fits in `found` */
    void (*positions)(const void *x, int32_t *found, int64_t length, int64_t width, int64_t stride);
} reduce_loops;

typedef const reduce_loops *loop_finder(int dtype, enum combiner);
WF_SIMD_DECLARE(loop_finder, find_loops);

static inline const reduce_loops *loops_for(wf_context *c, enum combiner how) {
    return WF_SIMD_PICK(wf_isa(c), find_loops)(c->inputs[0]->dtype, how);
}

/* A tensor seen as [outer, length, inner] around one axis. */
typedef struct axis_split {
    int64_t outer, length, inner;
    int axis;
} axis_split;

/* Split input 0 around the axis that input 1 holds. */
static inline int split_at_axis(wf_context *c, axis_split *split) {
    const wf_tensor *x = c->inputs[0], *given = c->inputs[1];
    WF_REQUIRE(c, given->rank == 0, "The axis must be a scalar, but has shape %s.",
               WF_SHAPE(given));
    int64_t axis = wf_index(wf_read(c, 1), given->dtype, 0);
    WF_REQUIRE(c, -x->rank <= axis && axis < x->rank, "Axis %lld is out of range for rank %d.",
               (long long)axis, x->rank);
    if (axis < 0) axis += x->rank;
    *split = (axis_split){1, x->dims[axis], 1, (int)axis};
    for (int i = 0; i < axis; i++) split->outer *= x->dims[i];
    for (int i = (int)axis + 1; i < x->rank; i++) split->inner *= x->dims[i];
    return WF_OK;
}

/* Set element i of int32 or int64 data. */
static inline void set_index(void *data, int dtype, int64_t i, int64_t value) {
    if (dtype == WF_INT32) ((int32_t *)data)[i] = (int32_t)value;
    else ((int64_t *)data)[i] = value;
}

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t pieces(int64_t count, int64_t size) { return (count + size - 1) / size; }

#endif
