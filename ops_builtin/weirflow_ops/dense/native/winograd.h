/* 3 x 3 convolutions with 16 multiplications, not 36, for each 2 x 2 tile of the result.
 *
 * Each 4 x 4 patch of the input and each filter is transformed to 16 points. At each point the
 * channels are mixed by a matrix product, and the 16 results are transformed to the tile. An
 * output mixes only the inputs in its own window, and the constants are exact.
 *
 * The transforms subtract, so they could make an infinity or a NaN that the direct sum does not, or
 * hide one that it does. So the method is used only on moderate numbers: the squares of each patch
 * have a finite sum, and so do those of 64 times the filter. By the Cauchy-Schwarz inequality, no
 * step of either method can then overflow.
 */
#ifndef DENSE_WINOGRAD_H
#define DENSE_WINOGRAD_H

#include "loops.h"

typedef struct winograd {
    /* Filled in by the caller. */
    const loops *loops;
    int64_t images, in_height, in_width, height, width, top, left; /* top and left are padding */
    int64_t depth, columns;                                        /* the channels in and out */
    int64_t first_tap, tap_step, filter_step, filter_column;       /* the filter's layout */
    activation activation;

    /* Filled in by plan_winograd. */
    int64_t tiles, block_tiles, block_columns;
    int vectors;
    int64_t filter_apart, input_apart, output_apart; /* from one point's matrix to the next */
    const char *zeros;                               /* a pixel of padding */
    const char *filter_points;                       /* if the filter is invariant */
    double nanoseconds;
} winograd;

/* Whether it beats the direct method. That depends on the shapes alone. */
bool winograd_pays(const winograd *);

int plan_winograd(wf_context *, winograd *, const char *invariant_filter);

int64_t winograd_scratch(wf_context *, const winograd *);

/* False if the numbers are not moderate. The caller must then compute the result directly. */
bool run_winograd(wf_context *, const winograd *, operands, char *scratch);

#endif
