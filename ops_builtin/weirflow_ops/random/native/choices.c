/* Kernels that choose among indices: categories and permutations. */
#include <math.h>
#include <stdatomic.h>

#include "kernels.h"

/* The 64-bit numbers of a stream, in order from any index. */
typedef struct {
    seed_t seed;
    uint64_t index;
    int is_loaded;
    uint32_t words[4];
} reader;

static inline uint64_t next_bits(reader *r) {
    if (r->index % 2 == 0 || !r->is_loaded) philox(r->seed, r->index / 2, r->words);
    r->is_loaded = 1;
    return join(r->words + 2 * (r->index++ % 2));
}

typedef struct {
    const wf_tensor *logits, *out;
    seed_t seed;
    double *totals; /* a row for each worker */
    atomic_int has_bad_row;
} job;

/* The running totals of the row's weights. The last is NaN where there is no distribution. */
#define ACCUMULATE(name, type, exponential)                                             \
    static void name(const type *row, int64_t classes, double *totals) {                \
        type top = row[0];                                                              \
        for (int64_t i = 1; i < classes; i++) top = row[i] > top ? row[i] : top;        \
        double total = 0;                                                               \
        for (int64_t i = 0; i < classes; i++) totals[i] = total += exponential(row[i] - top); \
    }
ACCUMULATE(accumulate_floats, float, expf)
ACCUMULATE(accumulate_doubles, double, exp)

/* The first total above the target, so that a class of no weight is never chosen. */
static inline int64_t search(const double *totals, int64_t classes, double target) {
    int64_t first = 0;
    for (int64_t left = classes; left > 1; left -= left / 2)
        first += totals[first + left / 2 - 1] <= target ? left / 2 : 0;
    return first;
}

static void sample_rows(void *argument, int64_t begin, int64_t end, int worker) {
    job *j = argument;
    int64_t classes = j->logits->dims[1], samples = j->out->dims[1];
    double *totals = j->totals + worker * classes;
    reader bits = {j->seed, (uint64_t)(begin * samples), 0, {0}};
    for (int64_t row = begin; row < end; row++) {
        if (j->logits->dtype == WF_FLOAT32)
            accumulate_floats((const float *)j->logits->data + row * classes, classes, totals);
        else
            accumulate_doubles((const double *)j->logits->data + row * classes, classes, totals);
        if (isnan(totals[classes - 1])) j->has_bad_row = 1;
        for (int64_t i = row * samples; i < (row + 1) * samples; i++) {
            double target = unit_double(next_bits(&bits)) * totals[classes - 1];
            int64_t chosen = search(totals, classes, target);
            if (j->out->dtype == WF_INT32) ((int32_t *)j->out->data)[i] = (int32_t)chosen;
            else ((int64_t *)j->out->data)[i] = chosen;
        }
    }
}

static double row_cost(const wf_context *c) {
    return 5.0 * (double)c->inputs[0]->dims[1] + 15.0 * (double)c->outputs[0]->dims[1];
}

static int prepare_multinomial(wf_context *c) {
    const wf_tensor *logits = c->inputs[0];
    WF_REQUIRE(c, logits->rank == 2 && logits->dims[1] > 0,
               "The logits must be a matrix with at least one class, but have shape %s.",
               WF_SHAPE(logits));
    WF_REQUIRE(c, c->inputs[1]->rank == 0, "num_samples must be a scalar, but has shape %s.",
               WF_SHAPE(c->inputs[1]));
    WF_TRY(check_seed(c, 2));
    int64_t dims[2] = {logits->dims[0], *(const int32_t *)wf_read(c, 1)};
    WF_TRY(wf_resize(c, 0, 2, dims));
    wf_set_cost(c, (double)dims[0] * row_cost(c));
    return WF_OK;
}

static int run_multinomial(wf_context *c) {
    job j = {c->inputs[0], c->outputs[0], read_seed(c->inputs[2]), NULL, 0};
    if (!j.out->count) return WF_OK;
    j.totals = wf_scratch(c, (size_t)wf_threads(c) * (size_t)j.logits->dims[1] * sizeof(double));
    if (!j.totals) return WF_RESOURCE_EXHAUSTED;
    wf_parallel_for(c, j.logits->dims[0], row_cost(c), sample_rows, &j);
    WF_REQUIRE(c, !j.has_bad_row, "Each row of logits needs a finite maximum, and no NaN.");
    return WF_OK;
}

static int prepare_permutation(wf_context *c) {
    WF_REQUIRE(c, c->inputs[0]->rank == 0, "The length must be a scalar, but has shape %s.",
               WF_SHAPE(c->inputs[0]));
    WF_TRY(check_seed(c, 1));
    int64_t length = wf_index(wf_read(c, 0), c->inputs[0]->dtype, 0);
    wf_set_cost(c, 8.0 * (double)length);
    return wf_resize(c, 0, 1, &length);
}

/* Fisher-Yates, inside out. */
static int run_permutation(wf_context *c) {
    int64_t *order = c->outputs[0]->data;
    reader bits = {read_seed(c->inputs[1]), 0, 0, {0}};
    for (int64_t i = 0; i < c->outputs[0]->count; i++) {
        uint64_t other = below(next_bits(&bits), (uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return WF_OK;
}

const wf_kernel multinomial = WF_KERNEL(prepare_multinomial, run_multinomial);
const wf_kernel permutation = WF_KERNEL(prepare_permutation, run_permutation);
