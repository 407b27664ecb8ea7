/* A tile program, prepared for its inputs' shapes.
 *
 * The outputs' axes are merged wherever every input allows it. A tile is then some rows along
 * one axis, the split, with all of the later axes: small enough that the program's intermediate
 * values stay in the L1 cache. Each step is one loop over a tile, and finds its operands in
 * slots, which are pointers, in this order: inputs, outputs, constants, registers, spares.
 */
#ifndef WEIRFLOW_TILES_H
#define WEIRFLOW_TILES_H

#include "loops.h"

#define SPARES 3 /* buffers in which a step's single values are spread over the tile */
#define SLACK 64 /* bytes after each buffer that may be overwritten */

/* How an input reaches the steps. */
typedef enum { IN_PLACE, ONE_VALUE, GATHERED } access_kind;

typedef struct operand {
    access_kind access;
    int32_t item_size;
    int64_t strides[WF_MAX_RANK]; /* in bytes; 0 where it is broadcast */
} operand;

typedef struct step {
    loop_function *loop; /* NULL: fail with `message` unless in[0] is true throughout */
    const char *message;
    int32_t out, in[3];
    int32_t is_single; /* its operands and its result are single values */
} step;

/* Machine code for all the steps at once. Bit i of `singles` says that input i is one value. It
 * computes whole rounds of vectors, and returns how many elements those were. */
typedef int64_t compiled_loop(char *const *slots, int64_t count, uint64_t singles);

#define LEAST_COMPILED 32 /* elements that are sure to fill a round */

typedef struct tiling {
    int64_t count;
    const step *steps;
    const operand *inputs;
    const int64_t *constants;
    compiled_loop *_Atomic const *shortcut; /* filled in at any time; NULL if it would not pay */
    uint64_t singles;
    int32_t step_count, input_count, output_count, constant_count;
    int32_t buffer_count; /* registers and the spares in use */
    int32_t gathered_count;
    int32_t rank, split;
    int64_t buffer_bytes;
    int64_t rows;           /* of a whole tile, along the split */
    int64_t tiles_per_line; /* along the split */
    int64_t tile_count;
    double tile_nanoseconds;
    int64_t dims[WF_MAX_RANK];
    int64_t spans[WF_MAX_RANK]; /* the outputs' strides, in elements */
} tiling;

int tiles_prepare(wf_context *c);

int tiles_run(wf_context *c);
int tiles_run_one_tile(wf_context *c);  /* for one tile with nothing gathered */
int tiles_run_one_step(wf_context *c);  /* ... and one step */
int tiles_run_on_inputs(wf_context *c); /* ... and no constants */

#endif
