/* _SoftmaxAlong. The logits are [outer, length, inner], and go in strips of columns. */
#include "softmax.h"

typedef struct strips {
    strip_loop *loop;
    int64_t length, inner, item, across, count;
    double each;
} strips;

typedef struct job {
    const strips *plan;
    const char *x;
    char *y;
} job;

static void run_strips(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const strips *s = j->plan;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % s->across * STRIP_COLUMNS, left = s->inner - column;
        int64_t offset = (index / s->across * s->length * s->inner + column) * s->item;
        s->loop(j->x + offset, j->y + offset, s->length,
                left < STRIP_COLUMNS ? left : STRIP_COLUMNS, s->inner);
    }
}

static int run(wf_context *c) {
    job j = {c->state, c->inputs[0]->data, c->outputs[0]->data};
    wf_parallel_for(c, j.plan->count, j.plan->each, run_strips, &j);
    return WF_OK;
}

static int prepare(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    const int64_t axis = wf_attr_int(c, "axis");
    WF_REQUIRE(c, 0 <= axis && axis < x->rank, "Axis %lld is out of range for rank %d.",
               (long long)axis, x->rank);
    strips *s = wf_allocate_state(c, sizeof *s);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    s->loop = x->dtype == WF_FLOAT32 ? WF_SIMD_PICK(wf_isa(c), softmax_strip_float)
                                     : WF_SIMD_PICK(wf_isa(c), softmax_strip_double);
    s->length = x->dims[axis], s->inner = 1, s->item = wf_item_size(x->dtype);
    if (x->count) {
        for (int later = axis + 1; later < x->rank; later++) s->inner *= x->dims[later];
        s->across = (s->inner + STRIP_COLUMNS - 1) / STRIP_COLUMNS;
        s->count = x->count / (s->length * s->inner) * s->across;
        s->each = 0.15 * wf_bytes(x) / s->count;
    }
    wf_set_cost(c, s->each * s->count);
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_MAY_OVERWRITE, 0, 0);
}

const wf_kernel softmax_along = WF_KERNEL(prepare, run);
