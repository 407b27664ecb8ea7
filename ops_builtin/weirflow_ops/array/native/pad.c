/* Padding: copy the input into the middle, then fill the margins from the last axis to the first.
 * A margin spans the padded extent of the later axes, so a mirror also reflects the corners. */
#include "copy.h"

/* For a mirror, the number of elements at the edge that it leaves out. */
enum { CONSTANT = -1, SYMMETRIC = 0, REFLECT = 1 };

typedef struct pad_state {
    int mode, margin_count;
    copy_plan middle;
    copy_plan margins[];
} pad_state;

typedef struct pad_layout {
    const wf_tensor *x;
    vector dims;
    int64_t before[WF_MAX_RANK], after[WF_MAX_RANK], strides[WF_MAX_RANK];
} pad_layout;

/* Fill `width` places from `start` on along `axis`; a mirror reads backwards from `source`. */
static void plan_margin(pad_state *s, const pad_layout *l, int axis, int64_t start, int64_t width,
                        int64_t source) {
    if (width == 0) return;
    copy_plan *plan = &s->margins[s->margin_count++];
    const int mirrors = s->mode != CONSTANT;
    int64_t corner = 0;
    plan_start(plan, l->x->dtype);
    for (int i = 0; i < l->x->rank; i++) {
        const int64_t step = l->strides[i];
        if (i < axis) corner += l->before[i] * step;
        plan_axis(plan, i < axis ? l->x->dims[i] : i == axis ? width : l->dims.at[i],
                  mirrors * (i == axis ? -step : step), step);
    }
    plan_offsets(plan, mirrors * (corner + source * l->strides[axis]),
                 corner + start * l->strides[axis]);
    plan_copy(plan);
}

static int read_layout(wf_context *c, int mode, pad_layout *l) {
    const wf_tensor *x = l->x = c->inputs[0], *paddings = c->inputs[1];
    WF_REQUIRE(c, has_dims(paddings, 2, (int64_t[]){x->rank, 2}), "`paddings` must have shape "
               "[%d, 2], but has shape %s.", x->rank, WF_SHAPE(paddings));
    const void *data = wf_read(c, 1);
    l->dims = dims_of(x);
    for (int i = 0; i < x->rank; i++) {
        const int64_t before = l->before[i] = wf_index(data, paddings->dtype, 2 * i);
        const int64_t after = l->after[i] = wf_index(data, paddings->dtype, 2 * i + 1);
        int64_t *size = &l->dims.at[i];
        WF_REQUIRE(c, before >= 0 && after >= 0 && !__builtin_add_overflow(*size, before, size) &&
                   !__builtin_add_overflow(*size, after, size), "Cannot pad axis %d by [%" PRId64
                   ", %" PRId64 "].", i, before, after);
        WF_REQUIRE(c, mode == CONSTANT || larger(before, after) <= larger(x->dims[i] - mode, 0),
                   "Axis %d of shape %s is too short to mirror by [%" PRId64 ", %" PRId64 "].", i,
                   WF_SHAPE(x), before, after);
    }
    find_strides(x->rank, l->dims.at, l->strides);
    return WF_OK;
}

static int prepare_padding(wf_context *c, int mode) {
    pad_layout l;
    WF_REQUIRE(c, c->input_count < 3 || c->inputs[2]->rank == 0, "`constant_values` must be a "
               "scalar, but has shape %s.", WF_SHAPE(c->inputs[2]));
    WF_TRY(read_layout(c, mode, &l));
    WF_TRY(resize_to(c, 0, &l.dims));
    const wf_tensor *x = l.x;
    size_t margins = 0;
    for (int i = 0; i < x->rank; i++) margins += (l.before[i] > 0) + (l.after[i] > 0);
    if (margins == 0) return view_of_input(c, 0);

    NEW_STATE(c, pad_state, s, margins * sizeof(copy_plan));
    s->mode = mode;
    int64_t from[WF_MAX_RANK], corner = 0;
    find_strides(x->rank, x->dims, from);
    plan_start(&s->middle, x->dtype);
    for (int i = 0; i < x->rank; i++) {
        plan_axis(&s->middle, x->dims[i], from[i], l.strides[i]);
        corner += l.before[i] * l.strides[i];
    }
    plan_offsets(&s->middle, 0, corner);
    plan_copy(&s->middle);
    for (int i = x->rank - 1; i >= 0; i--) {
        const int64_t end = l.before[i] + x->dims[i];
        plan_margin(s, &l, i, 0, l.before[i], 2 * l.before[i] - 1 + mode);
        plan_margin(s, &l, i, end, l.after[i], end - 1 - mode);
    }
    return WF_OK;
}

static int prepare_pad(wf_context *c) { return prepare_padding(c, CONSTANT); }

static int prepare_mirror_pad(wf_context *c) {
    return prepare_padding(c, strcmp(wf_attr_text(c, "mode"), "REFLECT") ? SYMMETRIC : REFLECT);
}

static int run_pad(wf_context *c) {
    static const char zero[16];
    const pad_state *s = c->state;
    void *out = c->outputs[0]->data;
    const void *source = s->mode != CONSTANT ? out : c->input_count > 2 ? c->inputs[2]->data : zero;
    run_plan(c, &s->middle, out, c->inputs[0]->data);
    for (int i = 0; i < s->margin_count; i++) run_plan(c, &s->margins[i], out, source);
    return WF_OK;
}

const wf_kernel pad_kernel = WF_KERNEL(prepare_pad, run_pad);
const wf_kernel mirror_pad_kernel = WF_KERNEL(prepare_mirror_pad, run_pad);
