#ifndef NN_SOFTMAX_H
#define NN_SOFTMAX_H

#include "weirflow_simd.h"

/* The softmax of x[rows, length] into y, which may be x. Each row's largest element goes to
 * `peaks`, and its sum of exp(x - peak) to `sums`; both need SOFTMAX_SLACK elements to spare. */
typedef void softmax_loop(const void *x, void *y, void *peaks, void *sums, int64_t rows,
                          int64_t length);
#define SOFTMAX_SLACK 16

WF_SIMD_DECLARE(softmax_loop, softmax_float);
WF_SIMD_DECLARE(softmax_loop, softmax_double);

/* The softmax down each column of x[length, width] into y, which may be x. The rows of both are
 * `stride` elements apart, and `width` is at most STRIP_COLUMNS. */
typedef void strip_loop(const void *x, void *y, int64_t length, int64_t width, int64_t stride);
#define STRIP_COLUMNS 128

WF_SIMD_DECLARE(strip_loop, softmax_strip_float);
WF_SIMD_DECLARE(strip_loop, softmax_strip_double);

#endif
