/* Max and average pooling, and their gradients, for every rank and data format. */
#include <string.h>

#include "pool.h"

#define MAX_POOL_RANK 5
#define LONGEST_PLAIN_SUM 4096 /* A float's running total of more terms drifts visibly. */

typedef struct pool_plan {
    pool_shape shape;
    pool_loop *loop;
    int64_t input_bytes, output_bytes; /* of one image */
    double row_cost;
} pool_plan;

typedef struct job {
    const pool_plan *plan;
    const char *x, *dy;
    char *result;
} job;

static void pool_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const pool_plan *plan = j->plan;
    int64_t planes = plan->shape.depth.count, rows = plan->shape.height.count;
    int64_t row = begin % rows, plane = begin / rows % planes, n = begin / rows / planes;
    for (int64_t i = begin; i < end; i++) {
        pool_image image = {.x = j->x + n * plan->input_bytes,
                            .y = j->result + n * plan->output_bytes};
        plan->loop(&plan->shape, &image, plane, row);
        if (++row < rows) continue;
        row = 0;
        if (++plane == planes) plane = 0, n++;
    }
}

static int run_forward(wf_context *c) {
    if (!c->outputs[0]->count) return WF_OK;
    job j = {c->state, c->inputs[0]->data, NULL, c->outputs[0]->data};
    const pool_shape *shape = &j.plan->shape;
    wf_parallel_for(c, shape->batch * shape->depth.count * shape->height.count, j.plan->row_cost,
                    pool_rows, &j);
    return WF_OK;
}

/* Windows may overlap, so one thread takes a whole image. */
static void spread_images(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const pool_plan *plan = j->plan;
    for (int64_t n = begin; n < end; n++) {
        pool_image image = {.x = j->x ? j->x + n * plan->input_bytes : NULL,
                            .dx = j->result + n * plan->input_bytes};
        memset(image.dx, 0, (size_t)plan->input_bytes);
        if (!plan->output_bytes) continue;
        image.dy = j->dy + n * plan->output_bytes;
        for (int64_t plane = 0; plane < plan->shape.depth.count; plane++)
            for (int64_t row = 0; row < plan->shape.height.count; row++)
                plan->loop(&plan->shape, &image, plane, row);
    }
}

static int run_backward(wf_context *c, const void *x, const void *dy) {
    if (!c->outputs[0]->count) return WF_OK;
    job j = {c->state, x, dy, c->outputs[0]->data};
    const pool_shape *shape = &j.plan->shape;
    double each = 2 * j.plan->row_cost * (double)(shape->depth.count * shape->height.count);
    wf_parallel_for(c, shape->batch, each, spread_images, &j);
    return WF_OK;
}

static int run_max_gradient(wf_context *c) {
    return run_backward(c, c->inputs[0]->data, c->inputs[2]->data);
}
static int run_average_gradient(wf_context *c) { return run_backward(c, NULL, c->inputs[1]->data); }

/* ---- Preparing. The attributes come from `Window.for_kernel`, which has checked them. ---- */

static int measure_axis(wf_context *c, int i, int64_t size, pool_axis *axis) {
    const int64_t *pads = wf_attr(c, "pads")->ints + 2 * i;
    int64_t window = wf_attr(c, "ksize")->ints[i], stride = wf_attr(c, "strides")->ints[i];
    *axis = (pool_axis){size, 0, window, stride, pads[0]};
    if (wf_attr_int(c, "same")) {
        axis->count = size / stride + (size % stride != 0);
        int64_t missing = (axis->count - 1) * stride + window - size;
        axis->before = missing > 0 ? missing / 2 : 0;
        return WF_OK;
    }
    int64_t room = size + pads[0] + pads[1] - window + stride;
    WF_REQUIRE(c, room >= 0, "A window of %lld does not fit in axis %d, of size %lld.",
               (long long)window, i, (long long)size);
    axis->count = size ? room / stride : 0;
    return WF_OK;
}

/* Plan for an input of shape `dims`, and give the shape of the pooled tensor. */
static int make_plan(wf_context *c, enum pooling kind, int dtype, int64_t rank,
                     const int64_t *dims, int64_t *pooled) {
    WF_REQUIRE(c, rank == wf_attr(c, "ksize")->count && rank <= MAX_POOL_RANK,
               "The input must have rank %d, but has shape %s.", (int)wf_attr(c, "ksize")->count,
               wf_dims_text((int)rank, dims).text);
    pool_plan *plan = wf_allocate_state(c, sizeof *plan);
    if (!plan) return WF_RESOURCE_EXHAUSTED;
    const pool_axis unit = {1, 1, 1, 1, 0};
    pool_shape *shape = &plan->shape;
    *shape = (pool_shape){1, 1, unit, unit, unit};
    pool_axis *moving[] = {&shape->width, &shape->height, &shape->depth};
    int64_t first = wf_attr_int(c, "first_axis"), last = wf_attr_int(c, "last_axis");
    for (int i = 0; i < rank; i++) {
        pool_axis axis;
        WF_TRY(measure_axis(c, i, dims[i], &axis));
        pooled[i] = axis.count;
        if (i < first) shape->batch *= dims[i];
        else if (i > last) shape->channels *= dims[i];
        else *moving[last - i] = axis;
    }
    double terms = (double)shape->depth.window * shape->height.window * shape->width.window;
    if (kind == AVERAGE_POOL && terms > LONGEST_PLAIN_SUM) kind = LONG_AVERAGE_POOL;
    plan->loop = WF_SIMD_PICK(wf_isa(c), find_pool_loop)(kind, dtype, shape->channels);
    plan->input_bytes = plan->output_bytes = shape->channels * wf_item_size(dtype);
    plan->row_cost = terms * (double)shape->width.count * (1 + 0.02 * (double)plan->input_bytes);
    for (int i = 0; i < 3; i++) {
        plan->input_bytes *= moving[i]->size;
        plan->output_bytes *= moving[i]->count;
    }
    return WF_OK;
}

static int prepare_forward(wf_context *c, enum pooling kind) {
    const wf_tensor *x = c->inputs[0];
    int64_t pooled[MAX_POOL_RANK];
    WF_TRY(make_plan(c, kind, x->dtype, x->rank, x->dims, pooled));
    return wf_resize(c, 0, x->rank, pooled);
}

static int require_pooled(wf_context *c, const wf_tensor *t, int rank, const int64_t *pooled) {
    WF_REQUIRE(c, t->rank == rank && !memcmp(t->dims, pooled, sizeof *pooled * (size_t)rank),
               "Pooling gives shape %s, but its output or gradient has shape %s.",
               wf_dims_text(rank, pooled).text, WF_SHAPE(t));
    return WF_OK;
}

static int prepare_max_gradient(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    int64_t pooled[MAX_POOL_RANK];
    WF_TRY(make_plan(c, MAX_POOL_GRADIENT, x->dtype, x->rank, x->dims, pooled));
    WF_TRY(require_pooled(c, c->inputs[1], x->rank, pooled));
    WF_TRY(require_pooled(c, c->inputs[2], x->rank, pooled));
    return wf_resize_like(c, 0, 0);
}

static int prepare_average_gradient(wf_context *c) {
    const wf_tensor *sizes = c->inputs[0], *dy = c->inputs[1];
    WF_REQUIRE(c, sizes->rank == 1 && sizes->count <= MAX_POOL_RANK,
               "The input's shape must be a vector of 4 or 5 sizes, but has shape %s.",
               WF_SHAPE(sizes));
    int rank = (int)sizes->count;
    int64_t dims[MAX_POOL_RANK] = {0}, pooled[MAX_POOL_RANK];
    const void *values = wf_read(c, 0);
    for (int i = 0; i < rank; i++) dims[i] = wf_index(values, sizes->dtype, i);
    WF_TRY(wf_resize(c, 0, rank, dims));
    WF_TRY(make_plan(c, AVERAGE_POOL_GRADIENT, dy->dtype, rank, dims, pooled));
    return require_pooled(c, dy, rank, pooled);
}

static int prepare_max(wf_context *c) { return prepare_forward(c, MAX_POOL); }
static int prepare_average(wf_context *c) { return prepare_forward(c, AVERAGE_POOL); }

const wf_kernel max_pool = WF_KERNEL(prepare_max, run_forward);
const wf_kernel average_pool = WF_KERNEL(prepare_average, run_forward);
const wf_kernel max_pool_gradient = WF_KERNEL(prepare_max_gradient, run_max_gradient);
const wf_kernel average_pool_gradient = WF_KERNEL(prepare_average_gradient, run_average_gradient);
