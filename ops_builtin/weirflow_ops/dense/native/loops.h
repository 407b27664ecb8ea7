/* The inner loops, which exist once for each dtype and instruction set. Strides are in bytes. */
#ifndef DENSE_LOOPS_H
#define DENSE_LOOPS_H

#include <stdbool.h>
#include <string.h>

#include "weirflow_simd.h"

#define MAX_TILE_ROWS 8
#define MAX_TILE_VECTORS 8
#define MIN_PREFETCHING_ROWS 18 /* With fewer, memory cannot keep up anyway. */

/* Up to this many multiplications, each element of a product is exactly
 *     acc = 0; for k ascending: acc = fma(a, b, acc); activation(acc + addend)
 * on every instruction set. Compiled plans inline such products and rely on it. */
#define SMALL_PRODUCT 1024

typedef enum activation { NO_ACTIVATION, RELU, RELU6 } activation;

/* Where a product's operands are. `addend` is NULL, a row of biases, or laid out like `c`. */
typedef struct operands {
    const char *a, *b, *addend;
    char *c;
} operands;

/* One cache-sized piece of c = activation(a b + addend).
 *
 * a[i, k] is at a + a_rows[i] + a_depths[k], which describes a matrix, its transpose and the
 * windows of a convolution alike. The row tables go on for MAX_TILE_ROWS more entries, which
 * repeat the last: a tile that is too tall computes that row again. */
typedef struct block {
    operands at;
    int64_t rows, columns, depth;
    const int64_t *a_rows, *a_depths, *c_rows;
    int64_t addend_mask; /* row i of the addend is at c_rows[i] & addend_mask */
    int64_t b_step;      /* from one k to the next */
    int64_t b_panel;     /* from one panel of columns to the next */
    int vectors;         /* the width of a panel */
    activation activation;
    /* Hints, for operands that are not in the cache. If b is not, `next_b` is the panel that will
     * be read after this block's. */
    const char *next_b;
    bool is_a_far;
    bool is_b_in_l2; /* and would not reach L1 in time by itself */
} block;

/* A copy of `depth` rows of b into panels, whose rows are padded with zeros to whole vectors. */
typedef struct packing {
    const char *from;
    char *to;
    int64_t depth, columns;
    int64_t from_step, from_column, to_panel;
    int vectors;
} packing;

/* A product of at most SMALL_PRODUCT multiplications, with a dense result that is not empty. */
typedef struct small_product {
    int64_t rows, columns, depth;
    int64_t a_row, a_step, b_step, b_column, addend_row, c_row;
    activation activation;
} small_product;

typedef void small_function(const small_product *, const char *a, const char *b, const char *addend,
                            char *c);

#define MAX_MASKS 4

/* A panel of attention scores, with a row for each key and a lane for each query. */
typedef struct scores {
    char *at;
    int64_t keys, step;
    int vectors;
    double scale;
    bool clears_nans; /* among the weights */
    int mask_count;
    struct score_mask {
        const char *at;
        int64_t step;
        bool is_panel; /* laid out like the scores; otherwise it has one value for each key */
        bool selects;  /* where it is zero the score becomes `fill`; otherwise it is added */
        double fill;
    } masks[MAX_MASKS];
} scores;

/* Where one tap of a filter meets a pixel, and how far it moves for the next. */
typedef struct tap {
    const char *at;
    int64_t step;
} tap;

/* Successive pixels of the result of a convolution in narrow groups; see depthwise.h. */
typedef struct stretch {
    operands at; /* The taps stand for a. */
    const tap *taps;
    int64_t tap_count, in_channels, out_channels, groups;
    activation activation;
    int64_t pixels;
} stretch;

typedef struct loops {
    int64_t item;      /* the size of an element */
    int64_t lanes;     /* the elements of a vector */
    int widest;        /* the vectors of the tile that does most for each load */
    const int *height; /* the rows of the tallest tile of each width */

    /* b is in panels, and can be read in whole vectors. */
    void (*tiles)(const block *);
    /* a's rows and b's columns are contiguous; the columns are b_panel apart. */
    void (*dots)(const block *);
    /* c[i, j] sums a[i, k, j] b[k, j] over k, as in a depthwise convolution. */
    void (*channels)(const block *);
    void (*slide)(const stretch *);
    void (*pack)(const packing *);
    small_function *(*choose_small)(const small_product *);
    /* In place: scale and mask the scores, and take the softmax over the keys. */
    void (*normalize)(const scores *);
    /* In place, on a whole number of vectors. */
    void (*rescale)(char *at, int64_t bytes, double scale);

    /* See winograd.h. The values at the 16 points are `apart` from each other. */
    bool (*is_filter_moderate)(const char *filter, int64_t count);
    /* In place: the first 9 points start as the taps. */
    void (*transform_filter)(char *points, int64_t apart);
    /* Returns whether the pixels are moderate. */
    bool (*transform_input)(const char *const pixels[16], int64_t channels, char *points,
                            int64_t apart);
    /* Pixels that are NULL are left out. */
    void (*transform_output)(const char *points, int64_t apart, int64_t channels, const char *bias,
                             activation, char *const pixels[4]);
} loops;

WF_SIMD_DECLARE(const loops, float32_loops);
WF_SIMD_DECLARE(const loops, float64_loops);

/* By the dtype of the last input, which is never a list of sizes. */
static inline const loops *pick_loops(wf_context *c) {
    int isa = wf_isa(c), dtype = c->inputs[c->input_count - 1]->dtype;
    return dtype == WF_FLOAT32 ? WF_SIMD_PICK(isa, float32_loops)
                               : WF_SIMD_PICK(isa, float64_loops);
}

static inline activation read_activation(wf_context *c) {
    const char *name = wf_attr_text(c, "activation");
    return !strcmp(name, "relu") ? RELU : !strcmp(name, "relu6") ? RELU6 : NO_ACTIVATION;
}

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

static inline int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

typedef struct range {
    int64_t begin, end;
} range;

/* Part `index` of `parts` nearly equal ones of [0, count), cut at multiples of `unit`. */
static inline range part_of(int64_t count, int64_t unit, int64_t index, int64_t parts) {
    if (parts == 1) return (range){0, count};
    int64_t units = divide_up(count, unit), end = units * (index + 1) / parts * unit;
    return (range){units * index / parts * unit, smaller(count, end)};
}

#endif
