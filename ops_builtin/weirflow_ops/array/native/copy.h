/* The strided copy that moves the data of most array ops.
 *
 * Describe the loops from the outermost in with plan_axis, call plan_copy or plan_sum, and then
 * run_plan as often as needed. No two elements may go to one place.
 */
#ifndef ARRAY_COPY_H
#define ARRAY_COPY_H

#include "arguments.h"

enum { TILE_BYTES = 16384 }; /* The unit of work for a thread; it fits in the first cache. */
#define NANOSECONDS_PER_BYTE 0.08

typedef struct copy_axis {
    int64_t size, from, to; /* the steps are in bytes */
} copy_axis;

typedef struct copy_plan copy_plan;
typedef void (*plane_function)(const copy_plan *, char *to, const char *from, int64_t rows,
                               int64_t columns);

struct copy_plan {
    plane_function plane; /* moves part of the two innermost loops */
    int64_t item, bytes;
    int64_t from_offset, to_offset;
    int64_t tiles, tile_rows, tile_columns;
    copy_axis rows, columns;
    int rank;
    copy_axis outer[2 * WF_MAX_RANK]; /* every loop until the plan is finished, then the rest */
};

void plan_start(copy_plan *, int dtype);
/* Steps and offsets are given in elements. */
void plan_axis(copy_plan *, int64_t size, int64_t from_step, int64_t to_step);
void plan_offsets(copy_plan *, int64_t from, int64_t to);
/* Whether the loops so far read, and write, one unbroken stretch of memory. */
int plan_is_contiguous(const copy_plan *);
void plan_copy(copy_plan *);
/* As plan_copy, but adds to what is there: float32, float64, int32 or int64. */
void plan_sum(copy_plan *, int dtype);
/* A whole plan that repeats one element. */
void plan_fill(copy_plan *, int dtype, int64_t count);

void run_tiles(wf_context *, const copy_plan *, char *to, const char *from);

static inline void run_plan(wf_context *c, const copy_plan *plan, void *to, const void *from) {
    if (plan->tiles == 0) return;
    char *target = (char *)to + plan->to_offset;
    const char *source = (const char *)from + plan->from_offset;
    if (plan->tiles == 1) plan->plane(plan, target, source, plan->rows.size, plan->columns.size);
    else run_tiles(c, plan, target, source);
}

/* A run function for kernels whose state is a plan from the first input to the output. */
int run_planned_copy(wf_context *);

/* End a prepare whose plan reads the first input: with a view if that will do. */
int view_or_copy(wf_context *, copy_plan *);

static inline void copy_bytes(void *to, const void *from, int64_t bytes) {
    if (bytes == 4) memcpy(to, from, 4);
    else if (bytes == 8) memcpy(to, from, 8);
    else memcpy(to, from, (size_t)bytes);
}

/* Runs `action(bytes)` with a constant in place of each common size, so that memcpy inlines. */
#define WITH_CONSTANT_SIZE(bytes, action) \
    switch (bytes) {                      \
    case 1: action(1); break;             \
    case 2: action(2); break;             \
    case 4: action(4); break;             \
    case 8: action(8); break;             \
    case 16: action(16); break;           \
    default: action((size_t)(bytes));     \
    }

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#endif
