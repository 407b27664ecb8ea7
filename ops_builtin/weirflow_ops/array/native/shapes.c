/* Ops that read or change only shapes. */
#include "arguments.h"

static int require_fit(wf_context *c, int output, int64_t size) {
    WF_REQUIRE(c, c->outputs[output]->dtype == WF_INT64 || size <= INT32_MAX,
               "The size %" PRId64 " does not fit in int32. Ask for out_type=int64.", size);
    return WF_OK;
}

static int prepare_shape(wf_context *c) {
    for (int i = 0; i < c->input_count; i++) {
        const wf_tensor *x = c->inputs[i];
        WF_TRY(wf_resize(c, i, 1, &(int64_t){x->rank}));
        for (int axis = 0; axis < x->rank; axis++) WF_TRY(require_fit(c, i, x->dims[axis]));
    }
    wf_set_cost(c, 2.0 * c->input_count);
    return WF_OK;
}

static int run_shape(wf_context *c) {
    for (int i = 0; i < c->input_count; i++)
        for (int axis = 0; axis < c->inputs[i]->rank; axis++)
            store_index(c->outputs[i]->data, c->outputs[i]->dtype, axis, c->inputs[i]->dims[axis]);
    return WF_OK;
}

static int prepare_rank(wf_context *c) {
    wf_set_cost(c, 2);
    return wf_resize(c, 0, 0, c->inputs[0]->dims);
}

static int run_rank(wf_context *c) {
    store_index(c->outputs[0]->data, WF_INT32, 0, c->inputs[0]->rank);
    return WF_OK;
}

static int prepare_size(wf_context *c) {
    WF_TRY(prepare_rank(c));
    return require_fit(c, 0, c->inputs[0]->count);
}

static int run_size(wf_context *c) {
    store_index(c->outputs[0]->data, c->outputs[0]->dtype, 0, c->inputs[0]->count);
    return WF_OK;
}

static int view_with_dims(wf_context *c, const vector *dims) {
    WF_TRY(resize_to(c, 0, dims));
    return view_of_input(c, 0);
}

static int prepare_reshape(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    vector dims;
    WF_TRY(read_vector(c, 1, "shape", &dims));
    /* Zeros are left out of both counts, so that an empty tensor can still settle a -1. */
    int64_t given = 1, present = 1;
    int open = -1, has_zero = 0, overflows = 0;
    for (int i = 0; i < dims.length; i++) {
        WF_REQUIRE(c, dims.at[i] >= 0 || (dims.at[i] == -1 && open < 0), "Sizes cannot be "
                   "negative, but for a single -1, and the shape is %s.", VECTOR_TEXT(dims));
        if (dims.at[i] == -1) open = i;
        else if (dims.at[i] == 0) has_zero = 1;
        else overflows |= __builtin_mul_overflow(given, dims.at[i], &given);
    }
    for (int i = 0; i < x->rank; i++) present *= has_zero && x->dims[i] == 0 ? 1 : x->dims[i];
    const int fits = has_zero ? x->count == 0
                              : !overflows && (open < 0 ? present == given : present % given == 0);
    WF_REQUIRE(c, fits && !overflows, "Cannot reshape a tensor of shape %s, which has %" PRId64
               " elements, to shape %s.", WF_SHAPE(x), x->count, VECTOR_TEXT(dims));
    if (open >= 0) dims.at[open] = present / given;
    return view_with_dims(c, &dims);
}

static int prepare_expand_dims(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    int axis;
    REQUIRE_RANK(c, x->rank + 1);
    WF_TRY(read_axis(c, 1, x->rank + 1, &axis));
    vector dims = {0};
    append(&dims, x->dims, 0, axis);
    dims.at[dims.length++] = 1;
    append(&dims, x->dims, axis, x->rank);
    return view_with_dims(c, &dims);
}

static int prepare_squeeze(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    const wf_attribute *axes = wf_attr(c, "squeeze_dims");
    char named[WF_MAX_RANK] = {0};
    for (int64_t i = 0; i < axes->count; i++) {
        int axis;
        WF_TRY(normalize_axis(c, axes->ints[i], x->rank, &axis));
        WF_REQUIRE(c, x->dims[axis] == 1, "Cannot squeeze axis %d of shape %s: its size is not 1.",
                   axis, WF_SHAPE(x));
        named[axis] = 1;
    }
    vector dims = {0};
    for (int i = 0; i < x->rank; i++)
        if (axes->count ? !named[i] : x->dims[i] != 1) dims.at[dims.length++] = x->dims[i];
    return view_with_dims(c, &dims);
}

/* `rank` is -1 where the attribute `shape` does not give one. */
static int prepare_ensure_shape(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    const wf_attribute *shape = wf_attr(c, "shape");
    const int64_t rank = wf_attr_int(c, "rank");
    int fits = rank < 0 || rank == x->rank;
    for (int i = 0; fits && i < rank; i++)
        fits = shape->ints[i] < 0 || shape->ints[i] == x->dims[i];
    WF_REQUIRE(c, fits, "The tensor has shape %s, which is not compatible with the expected shape "
               "%s.", WF_SHAPE(x), wf_dims_text((int)rank, shape->ints).text);
    WF_TRY(wf_resize_like(c, 0, 0));
    return view_of_input(c, 0);
}

static int prepare_bitcast(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    const int64_t from = wf_item_size(x->dtype), to = wf_item_size((int)wf_attr_int(c, "type"));
    vector dims = dims_of(x);
    if (from > to) {
        REQUIRE_RANK(c, x->rank + 1);
        dims.at[dims.length++] = from / to;
    } else if (from < to) {
        WF_REQUIRE(c, x->rank > 0 && x->dims[x->rank - 1] == to / from, "This bitcast needs a last "
                   "axis of size %" PRId64 ", but the shape is %s.", to / from, WF_SHAPE(x));
        dims.length--;
    }
    return resize_to(c, 0, &dims);
}

/* A view might not be aligned for the new dtype. */
static int run_bitcast(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    if (x->count) memcpy(c->outputs[0]->data, x->data, (size_t)wf_bytes(x));
    return WF_OK;
}

/* ---- Ops whose results prepare can work out ---- */

static int run_vectors(wf_context *c) {
    const vector *results = c->state;
    for (int i = 0; i < c->output_count; i++)
        for (int k = 0; k < results[i].length; k++)
            store_index(c->outputs[i]->data, c->outputs[i]->dtype, k, results[i].at[k]);
    return WF_OK;
}

static int resize_for_vectors(wf_context *c, const vector *results) {
    for (int i = 0; i < c->output_count; i++)
        WF_TRY(wf_resize(c, i, 1, &(int64_t){results[i].length}));
    return WF_OK;
}

static int64_t size_at(const vector *dims, int axis, int rank) {
    axis -= rank - dims->length;
    return axis < 0 ? 1 : dims->at[axis];
}

static int broadcast_inputs(wf_context *c, vector shapes[2], vector *result) {
    for (int i = 0; i < 2; i++) {
        WF_REQUIRE(c, c->inputs[i]->rank == 1, "A shape must be a vector, but this one has shape "
                   "%s.", WF_SHAPE(c->inputs[i]));
        WF_TRY(read_shape(c, i, &shapes[i]));
    }
    const int rank = result->length = (int)larger(shapes[0].length, shapes[1].length);
    for (int axis = 0; axis < rank; axis++) {
        const int64_t a = size_at(&shapes[0], axis, rank), b = size_at(&shapes[1], axis, rank);
        WF_REQUIRE(c, a == b || a == 1 || b == 1, "Shapes %s and %s do not broadcast.",
                   VECTOR_TEXT(shapes[0]), VECTOR_TEXT(shapes[1]));
        result->at[axis] = a == 1 ? b : a;
    }
    return WF_OK;
}

static int prepare_broadcast_args(wf_context *c) {
    NEW_STATE(c, vector, result, 0);
    vector shapes[2];
    WF_TRY(broadcast_inputs(c, shapes, result));
    return resize_for_vectors(c, result);
}

static int prepare_broadcast_gradient_args(wf_context *c) {
    NEW_STATE(c, vector, axes, sizeof(vector));
    vector shapes[2], whole;
    WF_TRY(broadcast_inputs(c, shapes, &whole));
    const int same = shapes[0].length == shapes[1].length &&
                     !memcmp(shapes[0].at, shapes[1].at, sizeof(int64_t) * (size_t)whole.length);
    for (int i = 0; i < 2 && !same; i++)
        for (int axis = 0; axis < whole.length; axis++)
            if (size_at(&shapes[i], axis, whole.length) == 1) axes[i].at[axes[i].length++] = axis;
    return resize_for_vectors(c, axes);
}

static int prepare_concat_offset(wf_context *c) {
    NEW_STATE(c, vector, offsets, sizeof(vector) * (size_t)c->output_count);
    vector first, dims;
    int axis;
    int64_t offset = 0;
    WF_REQUIRE(c, c->output_count > 0, "There must be at least one shape.");
    WF_TRY(read_shape(c, 1, &first));
    WF_TRY(read_axis(c, 0, first.length, &axis));
    for (int i = 0; i < c->output_count; i++) {
        WF_TRY(require_one_for_each_axis(c, i + 1, "shape", first.length));
        WF_TRY(read_shape(c, i + 1, &dims));
        for (int k = 0; k < dims.length; k++)
            WF_REQUIRE(c, k == axis || dims.at[k] == first.at[k], "Cannot join shapes %s and %s "
                       "along axis %d.", VECTOR_TEXT(first), VECTOR_TEXT(dims), axis);
        offsets[i].length = first.length;
        offsets[i].at[axis] = offset;
        offset += dims.at[axis];
    }
    return resize_for_vectors(c, offsets);
}

const wf_kernel shape_kernel = WF_KERNEL(prepare_shape, run_shape);
const wf_kernel size_kernel = WF_KERNEL(prepare_size, run_size);
const wf_kernel rank_kernel = WF_KERNEL(prepare_rank, run_rank);
const wf_kernel reshape_kernel = WF_KERNEL(prepare_reshape, NULL);
const wf_kernel expand_dims_kernel = WF_KERNEL(prepare_expand_dims, NULL);
const wf_kernel squeeze_kernel = WF_KERNEL(prepare_squeeze, NULL);
const wf_kernel ensure_shape_kernel = WF_KERNEL(prepare_ensure_shape, NULL);
const wf_kernel bitcast_kernel = WF_KERNEL(prepare_bitcast, run_bitcast);
const wf_kernel broadcast_args_kernel = WF_KERNEL(prepare_broadcast_args, run_vectors);
const wf_kernel broadcast_gradient_args_kernel =
    WF_KERNEL(prepare_broadcast_gradient_args, run_vectors);
const wf_kernel concat_offset_kernel = WF_KERNEL(prepare_concat_offset, run_vectors);
