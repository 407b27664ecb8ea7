/* Matrix products of any size and layout: cache blocking, packing and threads.
 *
 * MatMul, the convolutions and their gradients all describe themselves as a `product`. The order
 * of each sum depends on that description alone, never on threads or on what was packed ahead.
 */
#ifndef DENSE_PRODUCT_H
#define DENSE_PRODUCT_H

#include "loops.h"

/* A sequence of byte offsets, made by nested loops; the last axis is the innermost. */
typedef struct grid {
    int rank;
    struct {
        int64_t count, stride;
    } axes[4];
} grid;

/* Add an inner loop to a grid, which starts zeroed. */
void grid_add(grid *, int64_t count, int64_t stride);

int64_t grid_count(const grid *);

static inline grid grid_of(int64_t count, int64_t stride) { return (grid){1, {{count, stride}}}; }

/* One axis of a batch of products: its length, and its stride in each operand. */
typedef struct batch_axis {
    int64_t count, a, b, addend, c;
} batch_axis;

/* The operands of product number `index` in a batch. */
operands batch_member(operands at, const batch_axis *axes, int rank, int64_t index);

/* Shorter dot products spend their time in adding up lanes. */
#define MIN_DOT_DEPTH 33

typedef enum method { BY_TILES, BY_DOTS, BY_CHANNELS } method;

/* c = activation(a b + addend), where a[i, k] is at a_rows[i] + a_depths[k], b[k, j] is at
 * b_depths[k] + j * b_column, and row i of c, which is contiguous, is at c_rows[i]. */
typedef struct product {
    /* Filled in by the caller. */
    const loops *loops;
    grid a_rows, a_depths, b_depths, c_rows;
    int64_t columns, b_column;
    const batch_axis *batch_axes;
    int batch_rank;
    bool has_full_addend; /* laid out like c, whose memory it may share */
    activation activation;
    method method; /* BY_CHANNELS, or left for plan_product to choose */

    /* Filled in by plan_product. */
    int64_t rows, depth, batch;
    int64_t slices; /* Long sums with few results are cut into these, for threads to share. */
    int64_t block_depth, block_columns;
    int vectors;
    bool packs_b, packs_unaligned_b, copies_a;
    const char *packed_b; /* all of b, if it is invariant */
    int64_t worker_bytes;
    double nanoseconds;
} product;

/* In prepare. `invariant_b` is b's data if that stays the same from run to run, or NULL. */
int plan_product(wf_context *, product *, const char *invariant_b);

/* The size of the scratch memory that run_product needs, a multiple of 64. */
int64_t product_scratch(wf_context *, const product *);

void run_product(wf_context *, const product *, operands, char *scratch);

#endif
