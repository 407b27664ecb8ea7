/* Fill, Range, OneHot and Where. */
#include <math.h>

#include "copy.h"

static int require_scalar(wf_context *c, int input, const char *name) {
    WF_REQUIRE(c, c->inputs[input]->rank == 0, "`%s` must be a scalar, but has shape %s.", name,
               WF_SHAPE(c->inputs[input]));
    return WF_OK;
}

static int prepare_fill(wf_context *c) {
    NEW_STATE(c, copy_plan, plan, 0);
    vector dims;
    WF_TRY(require_scalar(c, 1, "value"));
    WF_TRY(read_shape(c, 0, &dims));
    WF_TRY(resize_to(c, 0, &dims));
    plan_fill(plan, c->inputs[1]->dtype, product(dims.at, 0, dims.length));
    return WF_OK;
}

static int run_fill(wf_context *c) {
    run_plan(c, c->state, c->outputs[0]->data, c->inputs[1]->data);
    return WF_OK;
}

/* ---- Range ---- */

static double read_real(wf_context *c, int input) {
    const void *data = wf_read(c, input);
    switch (c->inputs[input]->dtype) {
    case WF_FLOAT32: return *(const float *)data;
    case WF_FLOAT64: return *(const double *)data;
    default: return (double)wf_index(data, c->inputs[input]->dtype, 0);
    }
}

static int prepare_range(wf_context *c) {
    static const char *const names[] = {"start", "limit", "delta"};
    for (int i = 0; i < 3; i++) WF_TRY(require_scalar(c, i, names[i]));
    const int dtype = c->inputs[0]->dtype;
    const double start = read_real(c, 0), limit = read_real(c, 1), delta = read_real(c, 2);
    WF_REQUIRE(c, delta != 0, "The `delta` of a range cannot be zero.");
    double length;
    int is_backwards;
    if (dtype == WF_FLOAT32 || dtype == WF_FLOAT64) {
        is_backwards = delta > 0 ? start > limit : start < limit;
        length = ceil(dtype == WF_FLOAT32 ? ((float)limit - (float)start) / (float)delta
                                          : (limit - start) / delta);
    } else {
        int64_t v[3];
        for (int i = 0; i < 3; i++) v[i] = wf_index(wf_read(c, i), dtype, 0);
        is_backwards = v[2] > 0 ? v[0] > v[1] : v[0] < v[1];
        const uint64_t span = (uint64_t)(v[2] > 0 ? v[1] - v[0] : v[0] - v[1]);
        const uint64_t step = (uint64_t)(v[2] > 0 ? v[2] : -v[2]);
        length = (double)(span / step + (span % step != 0));
    }
    WF_REQUIRE(c, !is_backwards, "A range from %.17g cannot reach %.17g in steps of %.17g.", start,
               limit, delta);
    WF_REQUIRE(c, length < 0x1p53, "The range from %g to %g in steps of %g has no length that a "
               "tensor can have.", start, limit, delta);
    return wf_resize(c, 0, 1, &(int64_t){(int64_t)length});
}

static int run_range(wf_context *c) {
    const int64_t count = c->outputs[0]->count;
#define COUNT_UP(T)                                                                            \
    {                                                                                          \
        const T start = *(const T *)c->inputs[0]->data, delta = *(const T *)c->inputs[2]->data; \
        T *out = c->outputs[0]->data;                                                          \
        for (int64_t i = 0; i < count; i++) out[i] = start + (T)i * delta;                     \
        return WF_OK;                                                                          \
    }
    switch (c->inputs[0]->dtype) {
    case WF_FLOAT32: COUNT_UP(float)
    case WF_FLOAT64: COUNT_UP(double)
    case WF_INT32: COUNT_UP(int32_t)
    default: COUNT_UP(int64_t)
    }
#undef COUNT_UP
}

/* ---- OneHot ---- */

typedef struct one_hot_state {
    int64_t outer, depth, inner;
    copy_plan background;
} one_hot_state;

static int prepare_one_hot(wf_context *c) {
    NEW_STATE(c, one_hot_state, s, 0);
    const wf_tensor *indices = c->inputs[0];
    int axis;
    REQUIRE_RANK(c, indices->rank + 1);
    WF_TRY(normalize_axis(c, wf_attr_int(c, "axis"), indices->rank + 1, &axis));
    WF_TRY(require_scalar(c, 1, "depth"));
    WF_TRY(require_scalar(c, 2, "on_value"));
    WF_TRY(require_scalar(c, 3, "off_value"));
    WF_TRY(read_scalar(c, 1, "depth", &s->depth));
    WF_REQUIRE(c, s->depth >= 0, "`depth` cannot be negative, but is %" PRId64 ".", s->depth);
    vector dims = {0};
    append(&dims, indices->dims, 0, axis);
    dims.at[dims.length++] = s->depth;
    append(&dims, indices->dims, axis, indices->rank);
    WF_TRY(resize_to(c, 0, &dims));
    if (indices->count == 0 || s->depth == 0) return nothing_to_run(c);
    s->outer = product(indices->dims, 0, axis);
    s->inner = product(indices->dims, axis, indices->rank);
    plan_fill(&s->background, c->inputs[3]->dtype, indices->count * s->depth);
    return WF_OK;
}

static int run_one_hot(wf_context *c) {
    const one_hot_state *s = c->state;
    const wf_tensor *indices = c->inputs[0];
    const int64_t item = s->background.item;
    char *out = c->outputs[0]->data;
    run_plan(c, &s->background, out, c->inputs[3]->data);
    for (int64_t i = 0; i < s->outer; i++)
        for (int64_t k = 0; k < s->inner; k++) {
            const int64_t hot = wf_index(indices->data, indices->dtype, i * s->inner + k);
            if ((uint64_t)hot < (uint64_t)s->depth)
                copy_bytes(out + ((i * s->depth + hot) * s->inner + k) * item, c->inputs[2]->data,
                           item);
        }
    return WF_OK;
}

/* ---- Where ---- */

static int prepare_where(wf_context *c) { return WF_OK; }

static int run_where(wf_context *c) {
    const wf_tensor *mask = c->inputs[0];
    const char *flags = mask->data;
    const int rank = mask->rank;
    int64_t found = 0;
    for (int64_t i = 0; i < mask->count; i++) found += flags[i] != 0;
    WF_TRY(wf_resize(c, 0, 2, (int64_t[]){found, rank}));
    int64_t *out = wf_mutable_data(c, 0);
    if (found == 0 || rank == 0) return WF_OK;
    if (!out) return WF_RESOURCE_EXHAUSTED;
    /* Every place is written and only the true ones are kept, which needs no branch. */
    const int64_t *const end = out + found * rank, width = mask->dims[rank - 1];
    int64_t index[WF_MAX_RANK] = {0};
    for (; out < end; flags += width) {
        for (int64_t i = 0; i < width && out < end; i++) {
            for (int axis = 0; axis < rank - 1; axis++) out[axis] = index[axis];
            out[rank - 1] = i;
            out += (flags[i] != 0) * rank;
        }
        for (int axis = rank - 2; axis >= 0 && ++index[axis] == mask->dims[axis]; axis--)
            index[axis] = 0;
    }
    return WF_OK;
}

const wf_kernel fill_kernel = WF_KERNEL(prepare_fill, run_fill);
const wf_kernel range_kernel = WF_KERNEL(prepare_range, run_range);
const wf_kernel one_hot_kernel = WF_KERNEL(prepare_one_hot, run_one_hot);
const wf_kernel where_kernel = WF_KERNEL(prepare_where, run_where);
