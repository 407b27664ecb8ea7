/* Gamma, Poisson and binomial draws. Their inputs are (shape, seed, parameters...).
 *
 * A draw takes as many random numbers as it needs, so each element has blocks of its own.
 */
#include <math.h>
#include <stdatomic.h>

#include "philox.h"

enum { MOST_PARAMETERS = 2, NANOSECONDS_EACH = 60 };
#define TWO_PI 6.283185307179586
#define LARGE_MEAN 10 /* From here on, counts are drawn by rejection. */

typedef struct {
    seed_t seed;
    uint64_t block;
} source;

/* Two independent numbers in (0, 1). */
typedef struct { double u, v; } pair;

static pair next_pair(source *s) {
    uint32_t words[4];
    philox(s->seed, s->block, words);
    s->block += (uint64_t)1 << 48;
    return (pair){unit_double(join(words) | 1 << 11), unit_double(join(words + 2) | 1 << 11)};
}

/* ---- Samplers. Each gives a negative number for parameters that it refuses. ---- */

/* Marsaglia and Tsang (2000). Below 1, a draw for alpha + 1 is scaled down. */
static double draw_gamma(source *s, const double *parameters) {
    const double alpha = parameters[0];
    if (!(alpha > 0 && alpha < INFINITY)) return alpha;
    const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3, c = 1 / (3 * sqrt(d));
    for (;;) {
        const pair polar = next_pair(s), levels = next_pair(s);
        const double x = sqrt(-2 * log(polar.u)) * cos(TWO_PI * polar.v), root = 1 + c * x;
        const double v = root * root * root, square = x * x;
        if (v > 0 && (levels.u < 1 - 0.0331 * square * square ||
                      log(levels.u) < square / 2 + d * (1 - v + log(v))))
            return alpha < 1 ? d * v * pow(levels.v, 1 / alpha) : d * v;
    }
}

/* By Stirling's series, for which a small k is first raised. lgamma writes to a global. */
static double log_factorial(double k) {
    double extra = 1;
    while (k < 16) extra *= ++k;
    const double t = 1 / (k * k), series = (1.0 / 12 - t * (1.0 / 360 - t / 1260)) / k;
    return (k + 0.5) * log(k) - k + log(TWO_PI) / 2 + series - log(extra);
}

/* The count at a random level, where P(k) = P(k - 1) * (first - slope * (k - 1)) / k. */
static double invert(source *s, double chance_of_zero, double first, double slope) {
    for (;;) {
        double level = next_pair(s).u, chance = chance_of_zero;
        for (double k = 0; chance > 0; chance *= (first - slope * k) / (k + 1), k++)
            if ((level -= chance) <= 0) return k;
    }
}

/* Hormann's transformed rejection (1993), here and for the binomial. */
static double draw_poisson(source *s, const double *parameters) {
    const double mean = parameters[0];
    if (!(mean >= 0 && mean < 0x1p62)) return -1;
    if (mean < LARGE_MEAN) return invert(s, exp(-mean), mean, 0);
    const double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
    for (;;) {
        const pair r = next_pair(s);
        const double u = r.u - 0.5, edge = 0.5 - fabs(u);
        const double k = floor((2 * a / edge + b) * u + mean + 0.43);
        if (k < 0) continue;
        if (edge >= 0.07 && r.v <= 0.9277 - 3.6224 / (b - 2)) return k;
        const double height = r.v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
        if (log(height) <= k * log(mean) - mean - log_factorial(k)) return k;
    }
}

static double draw_binomial(source *s, const double *parameters) {
    const double n = parameters[0], p = parameters[1], q = 1 - p;
    if (!(n >= 0 && n < 0x1p63 && n == floor(n) && p >= 0 && p <= 1)) return -1;
    if (p > 0.5) return n - draw_binomial(s, (double[]){n, q});
    if (n * p < LARGE_MEAN) return invert(s, exp(n * log1p(-p)), n * (p / q), p / q);
    const double spread = sqrt(n * p * q), mode = floor((n + 1) * p);
    const double b = 1.15 + 2.53 * spread, a = 0.0248 * b + 0.01 * p - 0.0873;
    for (;;) {
        const pair r = next_pair(s);
        const double u = r.u - 0.5, edge = 0.5 - fabs(u);
        const double k = floor((2 * a / edge + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && r.v <= 0.92 - 4.2 / b) return k;
        const double height = r.v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
        const double ways = log_factorial(mode) + log_factorial(n - mode) - log_factorial(k) -
                            log_factorial(n - k);
        if (log(height) <= ways + (k - mode) * log(p / q)) return k;
    }
}

/* ---- Kernels ---- */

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
