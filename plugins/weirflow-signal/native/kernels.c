/* The CPU kernel of LinearFilter: direct form II, transposed, computed in float64.
 *
 * One signal is a chain of dependent operations, which leaves most of a core idle. So signals go
 * through in groups, side by side, and the state of a short filter stays in registers.
 */
#include "weirflow_module.h"

#include <stdatomic.h>

enum { GROUP = 4, SHORT_ORDER = 8 };

typedef struct {
    int64_t rows, length, order;
    int reverse;
} settings;

typedef struct {
    const settings *s;
    const wf_tensor *b, *a, *x;
    void *y;
    double *scratch; /* for each worker: b, a and the state of a group */
    atomic_int has_zero_lead;
} job;

#define INLINE static inline __attribute__((always_inline))

INLINE double load(const void *data, int64_t i, int is_float) {
    return is_float ? ((const float *)data)[i] : ((const double *)data)[i];
}

/* Coefficient k of a row. A vector serves every row, and is zero past its end. */
INLINE double coefficient(const wf_tensor *t, int64_t row, int64_t k, int is_float) {
    int64_t count = t->dims[t->rank - 1];
    return k < count ? load(t->data, (t->rank > 1 ? row * count : 0) + k, is_float) : 0;
}

/* Filter `lanes` rows. Entry k of lane l is at [k * lanes + l] in b, a and z. */
INLINE void filter(job *j, int64_t row, const int64_t order, const int lanes, const int is_float,
                   double *restrict b, double *restrict a, double *restrict z) {
    for (int l = 0; l < lanes; l++) {
        double lead = coefficient(j->a, row + l, 0, is_float);
        if (lead == 0) j->has_zero_lead = 1;
        for (int64_t k = 0; k <= order; k++) {
            b[k * lanes + l] = coefficient(j->b, row + l, k, is_float) / lead;
            a[k * lanes + l] = coefficient(j->a, row + l, k, is_float) / lead;
            z[k * lanes + l] = 0;
        }
    }
    const int64_t length = j->s->length, step = j->s->reverse ? -1 : 1;
    const void *in = j->x->data;
    void *out = j->y;
    int64_t at = row * length + (j->s->reverse ? length - 1 : 0);
    for (int64_t left = length; left > 0; left--, at += step) {
        double x[GROUP], y[GROUP];
        for (int l = 0; l < lanes; l++) {
            x[l] = load(in, at + l * length, is_float);
            y[l] = z[l] + b[l] * x[l];
        }
        for (int64_t k = 1; k <= order; k++)
            for (int l = 0; l < lanes; l++) {
                int64_t i = k * lanes + l;
                z[i - lanes] = z[i] + b[i] * x[l] - a[i] * y[l];
            }
        for (int l = 0; l < lanes; l++) {
            if (is_float) ((float *)out)[at + l * length] = (float)y[l];
            else ((double *)out)[at + l * length] = y[l];
        }
    }
}

INLINE void filter_any_order(job *j, int64_t row, const int lanes, const int is_float, int worker) {
    double b[(SHORT_ORDER + 1) * GROUP], a[(SHORT_ORDER + 1) * GROUP], z[(SHORT_ORDER + 1) * GROUP];
#define SHORT(order) case order: filter(j, row, order, lanes, is_float, b, a, z); return
    switch (j->s->order) {
        SHORT(1); SHORT(2); SHORT(3); SHORT(4); SHORT(5); SHORT(6); SHORT(7); SHORT(8);
    }
    int64_t size = (j->s->order + 1) * GROUP;
    double *own = j->scratch + worker * 3 * size;
    filter(j, row, j->s->order, lanes, is_float, own, own + size, own + 2 * size);
}

INLINE void filter_groups(job *j, int64_t begin, int64_t end, const int is_float, int worker) {
    int64_t row = begin * GROUP, last = end * GROUP < j->s->rows ? end * GROUP : j->s->rows;
    for (; row + GROUP <= last; row += GROUP) filter_any_order(j, row, GROUP, is_float, worker);
    for (; row < last; row++) filter_any_order(j, row, 1, is_float, worker);
}

static void filter_floats(void *argument, int64_t begin, int64_t end, int worker) {
    filter_groups(argument, begin, end, 1, worker);
}

static void filter_doubles(void *argument, int64_t begin, int64_t end, int worker) {
    filter_groups(argument, begin, end, 0, worker);
}

static double row_cost(const settings *s) { return (double)s->length * (2 + (double)s->order / 2); }

static int check_coefficients(wf_context *c, const wf_tensor *t, const wf_tensor *x) {
    int fits = t->rank == 1 || t->rank == x->rank;
    for (int i = 0; fits && i < t->rank - 1; i++) fits = t->dims[i] == x->dims[i];
    WF_REQUIRE(c, fits && t->dims[t->rank - 1] > 0,
               "Coefficients must be one vector that is not empty, or one for each signal. Their "
               "shape is %s, and that of x is %s.", WF_SHAPE(t), WF_SHAPE(x));
    return WF_OK;
}

static int prepare(wf_context *c) {
    const wf_tensor *b = c->inputs[0], *a = c->inputs[1], *x = c->inputs[2];
    WF_REQUIRE(c, x->rank >= 1, "x must have at least one axis.");
    WF_TRY(check_coefficients(c, b, x));
    WF_TRY(check_coefficients(c, a, x));
    settings *s = wf_allocate_state(c, sizeof *s);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    int64_t forward = b->dims[b->rank - 1], back = a->dims[a->rank - 1];
    s->order = (forward > back ? forward : back) - 1;
    s->length = x->dims[x->rank - 1];
    s->rows = s->length ? x->count / s->length : 0;
    s->reverse = (int)wf_attr_int(c, "reverse");
    wf_set_cost(c, (double)s->rows * row_cost(s));
    return wf_resize_like(c, 0, 2);
}

static int run(wf_context *c) {
    const settings *s = c->state;
    job j = {s, c->inputs[0], c->inputs[1], c->inputs[2], c->outputs[0]->data, NULL, 0};
    if (!s->rows) return WF_OK;
    size_t each = (size_t)(3 * (s->order + 1) * GROUP) * sizeof(double);
    j.scratch = wf_scratch(c, (size_t)wf_threads(c) * each);
    if (!j.scratch) return WF_RESOURCE_EXHAUSTED;
    wf_parallel_for(c, (s->rows + GROUP - 1) / GROUP, GROUP * row_cost(s),
                    j.x->dtype == WF_FLOAT32 ? filter_floats : filter_doubles, &j);
    WF_REQUIRE(c, !j.has_zero_lead, "The first coefficient of a cannot be zero.");
    return WF_OK;
}

static const wf_kernel linear_filter = WF_KERNEL(prepare, run);

WF_MODULE(_native, WF_EXPORT(linear_filter))
