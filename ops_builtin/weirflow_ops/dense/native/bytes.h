/* Products of unsigned and signed bytes, summed in int32, as quantised models have them.
 *
 * b is packed in panels of columns. A row of a panel holds a quad for each column: the bytes of
 * four successive k. What lies beyond b's last row or column is zero.
 */
#ifndef DENSE_BYTES_H
#define DENSE_BYTES_H

#include "loops.h"

/* Some rows of a, which are dense, times one panel. */
typedef struct byte_block {
    const uint8_t *a;
    const char *panel;
    int32_t *c;
    int64_t rows, depth, columns; /* columns are the panel's */
    int64_t c_row;                /* in elements */
} byte_block;

typedef struct byte_loops {
    int64_t width; /* the columns of a panel */
    void (*pack)(const int8_t *b, int64_t depth, int64_t columns, int64_t b_row, char *panel);
    void (*multiply)(const byte_block *);
} byte_loops;

WF_SIMD_DECLARE(const byte_loops, loops_of_bytes);

#endif
