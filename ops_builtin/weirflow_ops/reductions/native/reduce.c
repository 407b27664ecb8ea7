/* Sum, Mean, Prod, Max, Min, All and Any, along any axes.
 *
 * Neighbouring axes of one kind are merged. Then each run of reduced axes, last first, takes a
 * pass from [outer, length, inner] to [outer, inner]. A long run is first cut into blocks, whose
 * totals the next pass reduces: that bounds rounding errors and gives threads their shares. The
 * blocks depend on the shape alone, and so does the result.
 */
#include "loops.h"

#define ROW_BLOCK 4096    /* elements of a row in one block */
#define COLUMN_BLOCK 128  /* elements that one lane adds up in a block of columns */
#define COLUMN_TILE 1024  /* columns in one share of work */
#define SMALL_TENSOR 4096 /* not worth asking the thread pool about */
#define NS_PER_BYTE 0.03
#define MAX_PASSES (WF_MAX_RANK + 8)

typedef struct pass {
    int64_t outer, length, inner, block;
} pass;

/* Axes without those of size 1; reduced and kept ones alternate. */
typedef struct merged_axes {
    int rank;
    int64_t dims[WF_MAX_RANK];
    char reduced[WF_MAX_RANK];
} merged_axes;

typedef struct reduction {
    const reduce_loops *loops;
    int64_t length; /* elements in each result */
    int64_t item;
    int is_mean, pass_count;
    int64_t scratch_bytes[2]; /* passes write to these two blocks in turn */
    pass passes[MAX_PASSES];
    /* For a short reduction over axes that are apart: */
    merged_axes axes;
    int64_t offsets[SHORT_REDUCTION];
} reduction;

typedef struct job {
    const reduction *plan;
    const pass *pass;
    const char *x;
    char *y;
} job;

static inline int finish(wf_context *c) {
    const reduction *plan = c->state;
    if (!plan->is_mean) return WF_OK;
    int64_t count = c->outputs[0]->count;
    if (plan->item == 4) {
        float *y = c->outputs[0]->data, length = (float)plan->length;
        for (int64_t i = 0; i < count; i++) y[i] /= length;
    } else {
        double *y = c->outputs[0]->data, length = (double)plan->length;
        for (int64_t i = 0; i < count; i++) y[i] /= length;
    }
    return WF_OK;
}

static int run_empty(wf_context *c) {
    const reduction *plan = c->state;
    plan->loops->fill(c->outputs[0]->data, c->outputs[0]->count, 0);
    return finish(c);
}

static int run_small_rows(wf_context *c) {
    const reduction *plan = c->state;
    plan->loops->rows(c->inputs[0]->data, c->outputs[0]->data, plan->passes->outer, plan->length);
    return finish(c);
}

static int run_small_columns(wf_context *c) {
    const reduction *plan = c->state;
    int64_t width = plan->passes->inner;
    plan->loops->columns(c->inputs[0]->data, c->outputs[0]->data, plan->length, width, width);
    return finish(c);
}

/* ---- Passes ---- */

static void row_blocks(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const reduce_loops *loops = j->plan->loops;
    int64_t item = j->plan->item, length = j->pass->length, block = j->pass->block;
    int64_t blocks = pieces(length, block);
    if (blocks == 1) {
        loops->rows(j->x + begin * length * item, j->y + begin * item, end - begin, length);
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        int64_t start = i % blocks * block;
        loops->rows(j->x + (i / blocks * length + start) * item, j->y + i * item, 1,
                    smaller(block, length - start));
    }
}

static void column_tiles(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const pass *p = j->pass;
    int64_t item = j->plan->item;
    int64_t blocks = pieces(p->length, p->block), tiles = pieces(p->inner, COLUMN_TILE);
    int64_t row = begin / tiles, column = begin % tiles * COLUMN_TILE;
    int64_t outer = row / blocks, start = row % blocks * p->block;
    for (int64_t i = begin; i < end; i++) {
        j->plan->loops->columns(j->x + ((outer * p->length + start) * p->inner + column) * item,
                                j->y + (row * p->inner + column) * item,
                                smaller(p->block, p->length - start),
                                smaller(COLUMN_TILE, p->inner - column), p->inner);
        if ((column += COLUMN_TILE) < p->inner) continue;
        column = 0, row++;
        if ((start += p->block) >= p->length) start = 0, outer++;
    }
}

static int run_passes(wf_context *c) {
    const reduction *plan = c->state;
    char *scratch = NULL;
    if (plan->pass_count > 1) {
        scratch = wf_scratch(c, (size_t)(plan->scratch_bytes[0] + plan->scratch_bytes[1]));
        if (!scratch) return WF_RESOURCE_EXHAUSTED;
    }
    job j = {plan, NULL, c->inputs[0]->data, NULL};
    for (int i = 0; i < plan->pass_count; i++, j.x = j.y) {
        const pass *p = j.pass = &plan->passes[i];
        j.y = i + 1 < plan->pass_count ? scratch + i % 2 * plan->scratch_bytes[0]
                                       : c->outputs[0]->data;
        int64_t shares = p->outer * pieces(p->length, p->block) * pieces(p->inner, COLUMN_TILE);
        int64_t bytes = p->outer * p->length * p->inner * plan->item;
        wf_parallel_for(c, shares, 0.5 + NS_PER_BYTE * (double)bytes / (double)shares,
                        p->inner == 1 ? row_blocks : column_tiles, &j);
    }
    return finish(c);
}

static void plan_passes(reduction *plan, int64_t count) {
    int64_t inner = 1;
    for (int axis = plan->axes.rank - 1; axis >= 0; axis--) {
        int64_t length = plan->axes.dims[axis];
        if (!plan->axes.reduced[axis]) {
            inner *= length;
            continue;
        }
        int64_t outer = count / length / inner;
        int64_t block = inner == 1               ? ROW_BLOCK
                        : inner < NARROW_COLUMNS ? COLUMN_BLOCK * FOLDED_ROWS
                                                 : COLUMN_BLOCK;
        while (length > 1) {
            plan->passes[plan->pass_count] = (pass){outer, length, inner, block};
            length = pieces(length, block);
            count = outer * length * inner;
            if (plan->pass_count < 2) plan->scratch_bytes[plan->pass_count] = count * plan->item;
            plan->pass_count++;
        }
    }
    if (plan->pass_count == 2) plan->scratch_bytes[1] = 0;
}

/* ---- Short reductions over axes that are apart, which passes would regroup ---- */

static int64_t kept_width(const merged_axes *axes) {
    return axes->reduced[axes->rank - 1] ? 1 : axes->dims[axes->rank - 1];
}

/* Where the `index`-th element over the reduced axes, or over the kept ones, is in the input. */
static int64_t offset_of(const merged_axes *axes, int reduced, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int axis = axes->rank - 1; axis >= 0; stride *= axes->dims[axis--]) {
        if (axes->reduced[axis] != reduced) continue;
        offset += index % axes->dims[axis] * stride;
        index /= axes->dims[axis];
    }
    return offset;
}

static void gather_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const reduction *plan = j->plan;
    int64_t width = kept_width(&plan->axes);
    for (int64_t first = begin * width; first < end * width; first += width)
        plan->loops->gather(j->x + offset_of(&plan->axes, 0, first) * plan->item,
                            j->y + first * plan->item, plan->offsets, plan->length, width);
}

static int run_gather(wf_context *c) {
    const reduction *plan = c->state;
    job j = {plan, NULL, c->inputs[0]->data, c->outputs[0]->data};
    int64_t width = kept_width(&plan->axes);
    wf_parallel_for(c, c->outputs[0]->count / width, 10 + 0.5 * (double)(plan->length * width),
                    gather_rows, &j);
    return finish(c);
}

/* ---- Preparing ---- */

static int read_axes(wf_context *c, char *reduced) {
    const wf_tensor *x = c->inputs[0], *axes = c->inputs[1];
    WF_REQUIRE(c, axes->rank <= 1, "The axes must be a scalar or a vector, but have shape %s.",
               WF_SHAPE(axes));
    const void *values = wf_read(c, 1);
    for (int64_t i = 0; i < axes->count; i++) {
        long long axis = wf_index(values, axes->dtype, i);
        WF_REQUIRE(c, -x->rank <= axis && axis < x->rank, "Axis %lld is out of range for rank %d.",
                   axis, x->rank);
        if (axis < 0) axis += x->rank;
        WF_REQUIRE(c, !reduced[axis], "Axis %lld is given twice.", axis);
        reduced[axis] = 1;
    }
    return WF_OK;
}

static void merge_axes(const wf_tensor *x, const char *reduced, merged_axes *merged) {
    for (int i = 0; i < x->rank; i++) {
        if (x->dims[i] == 1) continue;
        if (merged->rank && merged->reduced[merged->rank - 1] == reduced[i]) {
            merged->dims[merged->rank - 1] *= x->dims[i];
        } else {
            merged->reduced[merged->rank] = reduced[i];
            merged->dims[merged->rank++] = x->dims[i];
        }
    }
}

static wf_function choose_run(reduction *plan, int64_t count) {
    plan_passes(plan, count);
    const pass *first = plan->passes;
    if (plan->pass_count > 1 && plan->length <= SHORT_REDUCTION) {
        for (int i = 0; i < plan->length; i++) plan->offsets[i] = offset_of(&plan->axes, 1, i);
        return run_gather;
    }
    if (plan->pass_count > 1 || count > SMALL_TENSOR) return run_passes;
    return first->inner == 1 ? run_small_rows : first->outer == 1 ? run_small_columns : run_passes;
}

static int prepare(wf_context *c, enum combiner how, int is_mean) {
    const wf_tensor *x = c->inputs[0];
    char reduced[WF_MAX_RANK] = {0};
    WF_TRY(read_axes(c, reduced));
    int64_t dims[WF_MAX_RANK], length = 1, keep_dims = wf_attr_int(c, "keep_dims");
    int rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (reduced[i]) length *= x->dims[i];
        if (!reduced[i] || keep_dims) dims[rank++] = reduced[i] ? 1 : x->dims[i];
    }
    WF_TRY(wf_resize(c, 0, rank, dims));
    if (length == 1 && x->count) {
        wf_choose(c, NULL);
        return wf_share(c, 0, WF_VIEW_OF, 0, 0);
    }
    reduction *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    plan->loops = loops_for(c, how);
    plan->length = length;
    plan->item = wf_item_size(x->dtype);
    plan->is_mean = is_mean;
    merge_axes(x, reduced, &plan->axes);
    wf_choose(c, x->count ? choose_run(plan, x->count) : run_empty);
    return WF_OK;
}

static int prepare_sum(wf_context *c) { return prepare(c, SUM, 0); }
static int prepare_mean(wf_context *c) { return prepare(c, SUM, 1); }
static int prepare_prod(wf_context *c) { return prepare(c, PROD, 0); }
static int prepare_max(wf_context *c) { return prepare(c, MAX, 0); }
static int prepare_min(wf_context *c) { return prepare(c, MIN, 0); }

const wf_kernel reduce_sum = WF_KERNEL(prepare_sum, NULL);
const wf_kernel reduce_mean = WF_KERNEL(prepare_mean, NULL);
const wf_kernel reduce_prod = WF_KERNEL(prepare_prod, NULL);
const wf_kernel reduce_max = WF_KERNEL(prepare_max, NULL);
const wf_kernel reduce_min = WF_KERNEL(prepare_min, NULL);
