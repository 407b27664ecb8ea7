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

#endif
