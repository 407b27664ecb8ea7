/* ArgMax and ArgMin. */
#include "loops.h"

typedef struct search {
    const reduce_loops *loops;
    axis_split split;
    int64_t item;
} search;

typedef struct job {
    const search *plan;
    const char *x;
    const wf_tensor *y;
} job;

static void search_range(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const search *plan = j->plan;
    int64_t length = plan->split.length, inner = plan->split.inner;
    int64_t outer = begin / inner, column = begin % inner;
    for (int64_t i = begin; i < end; i++) {
        const char *x = j->x + (outer * length * inner + column) * plan->item;
        set_index(j->y->data, j->y->dtype, i, plan->loops->position(x, length, inner));
        if (++column == inner) column = 0, outer++;
    }
}

/* Many columns side by side, so that memory is read in its order. */
static void search_strips(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const search *plan = j->plan;
    const int64_t length = plan->split.length, inner = plan->split.inner;
    const int64_t across = pieces(inner, SEARCHED_COLUMNS);
    int32_t found[SEARCHED_COLUMNS];
    for (int64_t strip = begin; strip < end; strip++) {
        int64_t outer = strip / across, column = strip % across * SEARCHED_COLUMNS;
        int64_t width = smaller(SEARCHED_COLUMNS, inner - column);
        const char *x = j->x + (outer * length * inner + column) * plan->item;
        plan->loops->positions(x, found, length, width, inner);
        for (int64_t k = 0; k < width; k++)
            set_index(j->y->data, j->y->dtype, outer * inner + column + k, found[k]);
    }
}

static int run_in_strips(wf_context *c) {
    job j = {c->state, c->inputs[0]->data, c->outputs[0]};
    const axis_split *split = &j.plan->split;
    double each = 10 + 0.15 * split->length * smaller(split->inner, SEARCHED_COLUMNS);
    wf_parallel_for(c, split->outer * pieces(split->inner, SEARCHED_COLUMNS), each, search_strips,
                    &j);
    return WF_OK;
}

static int run(wf_context *c) {
    job j = {c->state, c->inputs[0]->data, c->outputs[0]};
    const axis_split *split = &j.plan->split;
    double each = 3 + (double)split->length * (split->inner == 1 ? 0.2 : 1);
    if (j.y->count == 1) search_range(&j, 0, 1, 0);
    else if (j.y->count) wf_parallel_for(c, j.y->count, each, search_range, &j);
    return WF_OK;
}

static int prepare(wf_context *c, enum combiner how) {
    const wf_tensor *x = c->inputs[0];
    search *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    WF_TRY(split_at_axis(c, &plan->split));
    WF_REQUIRE(c, plan->split.length > 0, "Axis %d of shape %s is empty, so it has no extreme.",
               plan->split.axis, WF_SHAPE(x));
    WF_REQUIRE(c, wf_attr_int(c, "output_type") == WF_INT64 || plan->split.length <= INT32_MAX,
               "Positions in shape %s do not fit in int32. Use output_type=int64.", WF_SHAPE(x));
    plan->loops = loops_for(c, how);
    plan->item = wf_item_size(x->dtype);
    if (plan->split.inner >= 8 && plan->split.length <= INT32_MAX) wf_choose(c, run_in_strips);
    int64_t dims[WF_MAX_RANK];
    for (int i = 0; i < x->rank - 1; i++) dims[i] = x->dims[i + (i >= plan->split.axis)];
    return wf_resize(c, 0, x->rank - 1, dims);
}

static int prepare_max(wf_context *c) { return prepare(c, MAX); }
static int prepare_min(wf_context *c) { return prepare(c, MIN); }

const wf_kernel arg_max = WF_KERNEL(prepare_max, run);
const wf_kernel arg_min = WF_KERNEL(prepare_min, run);
