/* Softmax, LogSoftmax and SparseSoftmaxCrossEntropyWithLogits, a cache-sized tile at a time. */
#include <math.h>

#include "softmax.h"

#define TILE_ROWS 256
#define TILE_BYTES 8192

enum result { PROBABILITIES, LOGARITHMS, CROSS_ENTROPY };

typedef struct softmax_plan {
    softmax_loop *loop;
    enum result result;
    int64_t rows, length, item, tile_rows;
} softmax_plan;

typedef struct job {
    const softmax_plan *plan;
    const char *x;
    char *y, *loss;
    const wf_tensor *labels;
} job;

/* Turn the probabilities of rows from `first` on into the result that was asked for. */
#define DEFINE_FINISH(T, logarithm)                                                       \
    static void finish_##T(const job *j, int64_t first, int64_t rows, const T *peaks,     \
                           const T *sums) {                                               \
        int64_t length = j->plan->length;                                                 \
        const T *x = (const T *)j->x + first * length;                                    \
        T *y = (T *)j->y + first * length;                                                \
        for (int64_t r = 0; r < rows; r++, x += length, y += length) {                    \
            T peak = peaks[r], log_sum = logarithm(sums[r]);                              \
            if (j->plan->result == LOGARITHMS) {                                          \
                for (int64_t i = 0; i < length; i++) y[i] = (x[i] - peak) - log_sum;      \
            } else {                                                                      \
                int64_t label = wf_index(j->labels->data, j->labels->dtype, first + r);   \
                ((T *)j->loss)[first + r] = log_sum - (x[label] - peak);                  \
                y[label] -= 1;                                                            \
            }                                                                             \
        }                                                                                 \
    }

DEFINE_FINISH(float, logf)
DEFINE_FINISH(double, log)

static void run_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const softmax_plan *plan = j->plan;
    union {
        float floats[TILE_ROWS + SOFTMAX_SLACK];
        double doubles[TILE_ROWS + SOFTMAX_SLACK];
    } peaks, sums;
    for (int64_t first = begin; first < end; first += plan->tile_rows) {
        int64_t rows = end - first < plan->tile_rows ? end - first : plan->tile_rows;
        int64_t offset = first * plan->length * plan->item;
        plan->loop(j->x + offset, j->y + offset, &peaks, &sums, rows, plan->length);
        if (plan->result == PROBABILITIES) continue;
        if (plan->item == 4) finish_float(j, first, rows, peaks.floats, sums.floats);
        else finish_double(j, first, rows, peaks.doubles, sums.doubles);
    }
}

static double row_cost(const softmax_plan *plan) {
    return (plan->result == PROBABILITIES ? 2 : 8) + 0.15 * (double)(plan->length * plan->item);
}

static int run_job(wf_context *c, job *j) {
    const softmax_plan *plan = j->plan;
    if (plan->rows <= plan->tile_rows) run_rows(j, 0, plan->rows, 0);
    else wf_parallel_for(c, plan->rows, row_cost(plan), run_rows, j);
    return WF_OK;
}

static int run_softmax(wf_context *c) {
    return run_job(c, &(job){c->state, c->inputs[0]->data, c->outputs[0]->data, NULL, NULL});
}

static int run_cross_entropy(wf_context *c) {
    const softmax_plan *plan = c->state;
    const wf_tensor *labels = c->inputs[1];
    for (int64_t i = 0; i < labels->count; i++) {
        long long label = wf_index(labels->data, labels->dtype, i);
        WF_REQUIRE(c, 0 <= label && label < plan->length,
                   "Label %lld is out of range for %lld classes.", label, (long long)plan->length);
    }
    return run_job(
        c, &(job){plan, c->inputs[0]->data, c->outputs[1]->data, c->outputs[0]->data, labels});
}

static int make_plan(wf_context *c, enum result result) {
    const wf_tensor *x = c->inputs[0];
    WF_REQUIRE(c, x->rank > 0, "The logits must have at least one axis, but are a scalar.");
    softmax_plan *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    plan->loop = x->dtype == WF_FLOAT32 ? WF_SIMD_PICK(wf_isa(c), softmax_float)
                                        : WF_SIMD_PICK(wf_isa(c), softmax_double);
    plan->result = result;
    plan->length = x->dims[x->rank - 1];
    plan->item = wf_item_size(x->dtype);
    plan->rows = x->count ? x->count / plan->length : 0;
    for (plan->tile_rows = TILE_ROWS; plan->tile_rows > 1; plan->tile_rows /= 2)
        if (plan->length <= TILE_BYTES / plan->item / plan->tile_rows) break;
    wf_set_cost(c, row_cost(plan) * (double)plan->rows);
    return WF_OK;
}

static int prepare_softmax(wf_context *c) {
    WF_TRY(make_plan(c, PROBABILITIES));
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_MAY_OVERWRITE, 0, 0);
}

static int prepare_log_softmax(wf_context *c) {
    WF_TRY(make_plan(c, LOGARITHMS));
    return wf_resize_like(c, 0, 0);
}

static int prepare_cross_entropy(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *labels = c->inputs[1];
    WF_REQUIRE(c, x->rank == 2 && labels->rank == 1 && labels->dims[0] == x->dims[0],
               "There must be one label for each row of a matrix of logits, but the labels have "
               "shape %s and the logits %s.", WF_SHAPE(labels), WF_SHAPE(x));
    WF_TRY(make_plan(c, CROSS_ENTROPY));
    WF_TRY(wf_resize_like(c, 0, 1));
    return wf_resize_like(c, 1, 0);
}

const wf_kernel softmax = WF_KERNEL(prepare_softmax, run_softmax);
const wf_kernel log_softmax = WF_KERNEL(prepare_log_softmax, run_softmax);
const wf_kernel sparse_cross_entropy = WF_KERNEL(prepare_cross_entropy, run_cross_entropy);
