/* Pooling sees every tensor as [batch, depth, height, width, channels], with the window moving
 * over the middle three. That covers each rank and data format: NCHW has one channel. */
#ifndef NN_POOL_H
#define NN_POOL_H

#include "weirflow_simd.h"

typedef struct pool_axis {
    int64_t size, count; /* of the input, and of the output */
    int64_t window, stride, before;
} pool_axis;

typedef struct pool_shape {
    int64_t batch, channels;
    pool_axis depth, height, width;
} pool_shape;

/* The part of a window that lies inside the input. It is never empty. */
typedef struct span {
    int64_t start, length;
} span;

static inline span span_at(const pool_axis *axis, int64_t position) {
    int64_t start = position * axis->stride - axis->before, end = start + axis->window;
    if (start < 0) start = 0;
    if (end > axis->size) end = axis->size;
    return (span){start, end - start};
}

enum pooling {
    MAX_POOL,
    AVERAGE_POOL,
    LONG_AVERAGE_POOL, /* It sums in doubles. */
    MAX_POOL_GRADIENT,
    AVERAGE_POOL_GRADIENT,
    POOLINGS
};

/* Pointers to one image each. */
typedef struct pool_image {
    const void *x, *dy;
    void *y, *dx;
} pool_image;

/* One row of windows: sets their outputs in y, or adds their gradients to dx. */
typedef void pool_loop(const pool_shape *, const pool_image *, int64_t plane, int64_t row);

typedef pool_loop *pool_finder(enum pooling, int dtype, int64_t channels);
WF_SIMD_DECLARE(pool_finder, find_pool_loop);

#endif
