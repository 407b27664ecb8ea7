/* Gamma, Poisson and binomial draws. Their inputs are (shape, seed, parameters...). */
#include <stdatomic.h>

#include "kernels.h"
#include "samplers.h"

enum { MOST_PARAMETERS = 2, NANOSECONDS_EACH = 60 };

typedef struct {
    double (*draw)(source *, const double *parameters);
    const char *refusal;
} sampler;

typedef struct {
    const wf_context *c;
    seed_t seed;
    atomic_int is_refused, overflows;
} job;

/* The element of `x` that broadcasts to this one of the output. */
static double parameter_at(const wf_tensor *x, const wf_tensor *out, int64_t index) {
    int64_t at = x->count == out->count ? index : 0, stride = 1;
    for (int i = 1; x->count != out->count && stride < x->count; i++) {
        const int64_t size = out->dims[out->rank - i];
        if (x->dims[x->rank - i] != 1) at += index % size * stride, stride *= size;
        index /= size;
    }
    return x->dtype == WF_FLOAT32 ? ((const float *)x->data)[at] : ((const double *)x->data)[at];
}

static void draw_range(void *argument, int64_t begin, int64_t end, int worker) {
    job *j = argument;
    const sampler *how = j->c->state;
    const wf_tensor *out = j->c->outputs[0];
    for (int64_t i = begin; i < end; i++) {
        double parameters[MOST_PARAMETERS];
        for (int k = 2; k < j->c->input_count; k++)
            parameters[k - 2] = parameter_at(j->c->inputs[k], out, i);
        const double value = how->draw(&(source){j->seed, (uint64_t)i}, parameters);
        if (value < 0) j->is_refused = 1;
        else if (out->dtype == WF_FLOAT32) ((float *)out->data)[i] = (float)value;
        else if (out->dtype == WF_FLOAT64) ((double *)out->data)[i] = value;
        else if (value >= (out->dtype == WF_INT32 ? 0x1p31 : 0x1p63)) j->overflows = 1;
        else if (out->dtype == WF_INT32) ((int32_t *)out->data)[i] = (int32_t)value;
        else ((int64_t *)out->data)[i] = (int64_t)value;
    }
}

static int run(wf_context *c) {
    job j = {c, read_seed(c->inputs[1]), 0, 0};
    wf_parallel_for(c, c->outputs[0]->count, NANOSECONDS_EACH, draw_range, &j);
    WF_REQUIRE(c, !j.is_refused, "%s", ((const sampler *)c->state)->refusal);
    WF_REQUIRE(c, !j.overflows, "A count does not fit in %s.",
               c->outputs[0]->dtype == WF_INT32 ? "int32" : "int64");
    return WF_OK;
}

static int prepare(wf_context *c, sampler how) {
    WF_TRY(resize_draws(c));
    const wf_tensor *out = c->outputs[0];
    for (int k = 2; k < c->input_count; k++) {
        const wf_tensor *x = c->inputs[k];
        int fits = x->rank <= out->rank;
        for (int i = 1; fits && i <= x->rank; i++)
            fits = x->dims[x->rank - i] == 1 || x->dims[x->rank - i] == out->dims[out->rank - i];
        WF_REQUIRE(c, fits, "A parameter of shape %s does not broadcast to the shape %s.",
                   WF_SHAPE(x), WF_SHAPE(out));
    }
    sampler *state = wf_allocate_state(c, sizeof how);
    if (!state) return WF_RESOURCE_EXHAUSTED;
    *state = how;
    wf_set_cost(c, 10 + NANOSECONDS_EACH * (double)out->count);
    return WF_OK;
}

static int prepare_gamma(wf_context *c) {
    return prepare(c, (sampler){draw_gamma, "alpha cannot be negative."});
}
static int prepare_poisson(wf_context *c) {
    return prepare(c, (sampler){draw_poisson, "lam must be between 0 and 2 ** 62."});
}
static int prepare_binomial(wf_context *c) {
    return prepare(c, (sampler){draw_binomial, "counts must be whole numbers that are not "
                                               "negative, and probs between 0 and 1."});
}

const wf_kernel gamma_draws = WF_KERNEL(prepare_gamma, run);
const wf_kernel poisson_draws = WF_KERNEL(prepare_poisson, run);
const wf_kernel binomial_draws = WF_KERNEL(prepare_binomial, run);
