/* Cumsum and Cumprod. Each line along the axis is accumulated in order. */
#include "loops.h"

#define TILE 256 /* columns in one share of work */

typedef struct scan scan;
typedef void scan_tile(const scan *, const void *x, void *y, int64_t start, int64_t width);

struct scan {
    axis_split split;
    int64_t step; /* from one element of a line to the next; negative in reverse */
    int exclusive;
    scan_tile *tile;
};

/* float32 runs in float64, so that a long line does not drift. */
#define DEFINE_TILE(name, T, Total, operator, identity)                                      \
    static void name(const scan *plan, const void *input, void *output, int64_t start,       \
                     int64_t width) {                                                        \
        const T *restrict x = input;                                                         \
        T *restrict y = output;                                                              \
        int64_t length = plan->split.length, step = plan->step;                              \
        int64_t ahead = plan->exclusive ? step : 0;                                          \
        if (plan->exclusive) {                                                               \
            for (int64_t j = 0; j < width; j++) y[start + j] = identity;                     \
            if (--length == 0) return;                                                       \
        }                                                                                    \
        Total totals[TILE];                                                                  \
        for (int64_t j = 0; j < width; j++) totals[j] = y[start + ahead + j] = x[start + j]; \
        if (width == 1) {                                                                    \
            Total total = totals[0];                                                         \
            for (int64_t i = 1, at = start + step; i < length; i++, at += step)              \
                y[at + ahead] = (T)(total = total operator x[at]);                           \
            return;                                                                          \
        }                                                                                    \
        for (int64_t i = 1, at = start + step; i < length; i++, at += step)                  \
            for (int64_t j = 0; j < width; j++)                                              \
                y[at + ahead + j] = (T)(totals[j] = totals[j] operator x[at + j]);           \
    }

DEFINE_TILE(sum_float32, float, double, +, 0)
DEFINE_TILE(sum_float64, double, double, +, 0)
DEFINE_TILE(sum_int32, int32_t, int32_t, +, 0)
DEFINE_TILE(sum_int64, int64_t, int64_t, +, 0)
DEFINE_TILE(prod_float32, float, double, *, 1)
DEFINE_TILE(prod_float64, double, double, *, 1)
DEFINE_TILE(prod_int32, int32_t, int32_t, *, 1)
DEFINE_TILE(prod_int64, int64_t, int64_t, *, 1)

typedef struct job {
    const scan *plan;
    const void *x;
    void *y;
} job;

static void scan_range(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const scan *plan = j->plan;
    int64_t length = plan->split.length, inner = plan->split.inner, tiles = pieces(inner, TILE);
    int64_t outer = begin / tiles, column = begin % tiles * TILE;
    int64_t first = plan->step < 0 ? length - 1 : 0;
    for (int64_t i = begin; i < end; i++) {
        plan->tile(plan, j->x, j->y, (outer * length + first) * inner + column,
                   smaller(TILE, inner - column));
        if ((column += TILE) >= inner) column = 0, outer++;
    }
}

static int run(wf_context *c) {
    if (!c->inputs[0]->count) return WF_OK;
    job j = {c->state, c->inputs[0]->data, c->outputs[0]->data};
    const axis_split *split = &j.plan->split;
    double each = (double)split->length * (1 + 0.2 * (double)smaller(TILE, split->inner));
    wf_parallel_for(c, split->outer * pieces(split->inner, TILE), each, scan_range, &j);
    return WF_OK;
}

static int prepare(wf_context *c, int is_sum) {
    scan *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    WF_TRY(split_at_axis(c, &plan->split));
    plan->step = wf_attr_int(c, "reverse") ? -plan->split.inner : plan->split.inner;
    plan->exclusive = wf_attr_int(c, "exclusive") != 0;
    switch (c->inputs[0]->dtype) {
    case WF_FLOAT32: plan->tile = is_sum ? sum_float32 : prod_float32; break;
    case WF_FLOAT64: plan->tile = is_sum ? sum_float64 : prod_float64; break;
    case WF_INT32: plan->tile = is_sum ? sum_int32 : prod_int32; break;
    default: plan->tile = is_sum ? sum_int64 : prod_int64;
    }
    return wf_resize_like(c, 0, 0);
}

static int prepare_sum(wf_context *c) { return prepare(c, 1); }
static int prepare_prod(wf_context *c) { return prepare(c, 0); }

const wf_kernel cumsum = WF_KERNEL(prepare_sum, run);
const wf_kernel cumprod = WF_KERNEL(prepare_prod, run);
