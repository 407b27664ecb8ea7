/* UnsortedSegmentSum, -Prod, -Max and -Min. Rows are taken in their order, on one thread. */
#include "loops.h"

typedef struct segments {
    const reduce_loops *loops;
    int64_t count, width;
} segments;

static int run(wf_context *c) {
    const segments *plan = c->state;
    const wf_tensor *ids = c->inputs[1], *y = c->outputs[0];
    for (int64_t i = 0; i < ids->count; i++) {
        long long id = wf_index(ids->data, ids->dtype, i);
        WF_REQUIRE(c, id < plan->count, "Segment id %lld is out of range for %lld segments.", id,
                   (long long)plan->count);
    }
    plan->loops->fill(y->data, y->count, 1);
    if (y->count) plan->loops->scatter(c->inputs[0]->data, y->data, ids, plan->width);
    return WF_OK;
}

static int prepare(wf_context *c, enum combiner how) {
    const wf_tensor *x = c->inputs[0], *ids = c->inputs[1], *count = c->inputs[2];
    WF_REQUIRE(c, count->rank == 0, "num_segments must be a scalar, but has shape %s.",
               WF_SHAPE(count));
    int fits = ids->rank <= x->rank;
    for (int i = 0; fits && i < ids->rank; i++) fits = ids->dims[i] == x->dims[i];
    WF_REQUIRE(c, fits, "The data's shape %s must start with the segment ids' shape %s.",
               WF_SHAPE(x), WF_SHAPE(ids));
    segments *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    *plan = (segments){loops_for(c, how), wf_index(wf_read(c, 2), count->dtype, 0), 1};
    WF_REQUIRE(c, plan->count >= 0, "num_segments cannot be negative, but is %lld.",
               (long long)plan->count);
    int64_t dims[WF_MAX_RANK + 1] = {plan->count};
    int rank = 1;
    for (int i = ids->rank; i < x->rank; i++) plan->width *= dims[rank++] = x->dims[i];
    WF_REQUIRE(c, rank <= WF_MAX_RANK, "The result would have more than %d axes.", WF_MAX_RANK);
    return wf_resize(c, 0, rank, dims);
}

static int prepare_sum(wf_context *c) { return prepare(c, SUM); }
static int prepare_prod(wf_context *c) { return prepare(c, PROD); }
static int prepare_max(wf_context *c) { return prepare(c, MAX); }
static int prepare_min(wf_context *c) { return prepare(c, MIN); }

const wf_kernel segment_sum = WF_KERNEL(prepare_sum, run);
const wf_kernel segment_prod = WF_KERNEL(prepare_prod, run);
const wf_kernel segment_max = WF_KERNEL(prepare_max, run);
const wf_kernel segment_min = WF_KERNEL(prepare_min, run);
