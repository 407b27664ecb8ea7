/* Transposing, repeating, reversing and rolling. */
#include "copy.h"

static int prepare_transpose(wf_context *c) {
    NEW_STATE(c, copy_plan, plan, 0);
    const wf_tensor *x = c->inputs[0];
    vector perm, dims = {0};
    int64_t from[WF_MAX_RANK], to[WF_MAX_RANK];
    char seen[WF_MAX_RANK] = {0};
    WF_TRY(require_one_for_each_axis(c, 1, "perm", x->rank));
    WF_TRY(read_vector(c, 1, "perm", &perm));
    int axes[WF_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        WF_TRY(normalize_axis(c, perm.at[i], x->rank, &axes[i]));
        WF_REQUIRE(c, !seen[axes[i]]++, "%s is not a permutation.", VECTOR_TEXT(perm));
        dims.at[dims.length++] = x->dims[axes[i]];
    }
    WF_TRY(resize_to(c, 0, &dims));
    find_strides(x->rank, x->dims, from);
    find_strides(x->rank, dims.at, to);
    plan_start(plan, x->dtype);
    for (int i = 0; i < x->rank; i++) plan_axis(plan, dims.at[i], from[axes[i]], to[i]);
    return view_or_copy(c, plan);
}

static int prepare_invert_permutation(wf_context *c) {
    WF_REQUIRE(c, c->inputs[0]->rank == 1, "A permutation must be a vector, but this one has "
               "shape %s.", WF_SHAPE(c->inputs[0]));
    return wf_resize_like(c, 0, 0);
}

static int run_invert_permutation(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    void *out = c->outputs[0]->data;
    for (int64_t i = 0; i < x->count; i++) store_index(out, x->dtype, i, -1);
    for (int64_t i = 0; i < x->count; i++) {
        const int64_t place = wf_index(x->data, x->dtype, i);
        WF_REQUIRE(c, place >= 0 && place < x->count && wf_index(out, x->dtype, place) < 0,
                   "This is not a permutation: %" PRId64 " is repeated or out of range.", place);
        store_index(out, x->dtype, place, i);
    }
    return WF_OK;
}

static int prepare_tile(wf_context *c) {
    NEW_STATE(c, copy_plan, plan, 0);
    const wf_tensor *x = c->inputs[0];
    vector times, dims = dims_of(x);
    int64_t from[WF_MAX_RANK], to[WF_MAX_RANK];
    WF_TRY(require_one_for_each_axis(c, 1, "multiples", x->rank));
    WF_TRY(read_vector(c, 1, "multiples", &times));
    for (int i = 0; i < x->rank; i++)
        WF_REQUIRE(c, times.at[i] >= 0 &&
                   !__builtin_mul_overflow(x->dims[i], times.at[i], &dims.at[i]),
                   "Cannot tile shape %s by %s.", WF_SHAPE(x), VECTOR_TEXT(times));
    WF_TRY(resize_to(c, 0, &dims));
    find_strides(x->rank, x->dims, from);
    find_strides(x->rank, dims.at, to);
    plan_start(plan, x->dtype);
    for (int i = 0; i < x->rank; i++) {
        plan_axis(plan, times.at[i], 0, to[i] * x->dims[i]);
        plan_axis(plan, x->dims[i], from[i], to[i]);
    }
    return view_or_copy(c, plan);
}

static int prepare_broadcast_to(wf_context *c) {
    NEW_STATE(c, copy_plan, plan, 0);
    const wf_tensor *x = c->inputs[0];
    vector dims;
    int64_t from[WF_MAX_RANK], to[WF_MAX_RANK];
    WF_TRY(read_shape(c, 1, &dims));
    const int added = dims.length - x->rank;
    int fits = added >= 0;
    for (int i = 0; fits && i < x->rank; i++)
        fits = x->dims[i] == 1 || x->dims[i] == dims.at[i + added];
    WF_REQUIRE(c, fits, "Cannot broadcast shape %s to %s.", WF_SHAPE(x), VECTOR_TEXT(dims));
    WF_TRY(resize_to(c, 0, &dims));
    find_strides(x->rank, x->dims, from);
    find_strides(dims.length, dims.at, to);
    plan_start(plan, x->dtype);
    for (int i = 0; i < dims.length; i++)
        plan_axis(plan, dims.at[i], i < added || x->dims[i - added] == 1 ? 0 : from[i - added],
                  to[i]);
    return view_or_copy(c, plan);
}

static int prepare_reverse(wf_context *c) {
    NEW_STATE(c, copy_plan, plan, 0);
    const wf_tensor *x = c->inputs[0];
    vector axes;
    int64_t strides[WF_MAX_RANK], start = 0;
    char reversed[WF_MAX_RANK] = {0};
    WF_REQUIRE(c, c->inputs[1]->rank == 1, "`axis` must be a vector, but has shape %s.",
               WF_SHAPE(c->inputs[1]));
    WF_TRY(read_vector(c, 1, "axis", &axes));
    for (int i = 0; i < axes.length; i++) {
        int axis;
        WF_TRY(normalize_axis(c, axes.at[i], x->rank, &axis));
        WF_REQUIRE(c, !reversed[axis]++, "Axis %d is named twice.", axis);
    }
    WF_TRY(wf_resize_like(c, 0, 0));
    find_strides(x->rank, x->dims, strides);
    plan_start(plan, x->dtype);
    for (int i = 0; i < x->rank; i++) {
        plan_axis(plan, x->dims[i], reversed[i] ? -strides[i] : strides[i], strides[i]);
        if (reversed[i]) start += (x->dims[i] - 1) * strides[i];
    }
    plan_offsets(plan, start, 0);
    return view_or_copy(c, plan);
}

/* ---- Ops whose blocks depend on data, and so are planned in run ---- */

/* Copy a block between tensors of one shape, backwards along `reversed` unless that is -1. */
static void copy_block(wf_context *c, const int64_t *sizes, const int64_t *strides, int reversed,
                       int64_t from, int64_t to) {
    const wf_tensor *x = c->inputs[0];
    copy_plan plan;
    plan_start(&plan, x->dtype);
    for (int i = 0; i < x->rank; i++)
        plan_axis(&plan, sizes[i], i == reversed ? -strides[i] : strides[i], strides[i]);
    plan_offsets(&plan, from, to);
    plan_copy(&plan);
    run_plan(c, &plan, c->outputs[0]->data, x->data);
}

typedef struct sequence_state {
    int batch_axis, sequence_axis;
} sequence_state;

static int prepare_reverse_sequence(wf_context *c) {
    NEW_STATE(c, sequence_state, s, 0);
    const wf_tensor *x = c->inputs[0], *lengths = c->inputs[1];
    WF_TRY(normalize_axis(c, wf_attr_int(c, "batch_dim"), x->rank, &s->batch_axis));
    WF_TRY(normalize_axis(c, wf_attr_int(c, "seq_dim"), x->rank, &s->sequence_axis));
    WF_REQUIRE(c, s->batch_axis != s->sequence_axis, "The batch and sequence axes must differ.");
    WF_REQUIRE(c, has_dims(lengths, 1, &x->dims[s->batch_axis]), "`seq_lengths` has shape %s, but "
               "needs one length for each index of axis %d of shape %s.", WF_SHAPE(lengths),
               s->batch_axis, WF_SHAPE(x));
    return wf_resize_like(c, 0, 0);
}

static int run_reverse_sequence(wf_context *c) {
    const sequence_state *s = c->state;
    const wf_tensor *x = c->inputs[0], *lengths = c->inputs[1];
    const int axis = s->sequence_axis;
    vector sizes = dims_of(x);
    int64_t strides[WF_MAX_RANK];
    find_strides(x->rank, x->dims, strides);
    sizes.at[s->batch_axis] = 1;
    for (int64_t i = 0; i < lengths->count; i++) {
        const int64_t length = wf_index(lengths->data, lengths->dtype, i);
        WF_REQUIRE(c, length >= 0 && length <= x->dims[axis], "The length %" PRId64 " does not fit "
                   "in axis %d of shape %s.", length, axis, WF_SHAPE(x));
        const int64_t start = i * strides[s->batch_axis], end = start + length * strides[axis];
        sizes.at[axis] = length;
        copy_block(c, sizes.at, strides, axis, end - strides[axis], start);
        sizes.at[axis] = x->dims[axis] - length;
        copy_block(c, sizes.at, strides, -1, end, end);
    }
    return WF_OK;
}

static int prepare_roll(wf_context *c) {
    const wf_tensor *shift = c->inputs[1], *axis = c->inputs[2];
    WF_REQUIRE(c, shift->rank <= 1 && has_dims(axis, shift->rank, shift->dims), "`shift` and "
               "`axis` must be scalars, or vectors of one length, but have shapes %s and %s.",
               WF_SHAPE(shift), WF_SHAPE(axis));
    return wf_resize_like(c, 0, 0);
}

/* Each shifted axis from `axis` on cuts the block in two, which change places. */
static void roll_blocks(wf_context *c, const int64_t *shifts, int64_t *sizes,
                        const int64_t *strides, int axis, int64_t from, int64_t to) {
    const wf_tensor *x = c->inputs[0];
    if (axis == x->rank) {
        copy_block(c, sizes, strides, -1, from, to);
        return;
    }
    const int64_t shift = shifts[axis], kept = x->dims[axis] - shift;
    sizes[axis] = kept;
    roll_blocks(c, shifts, sizes, strides, axis + 1, from, to + shift * strides[axis]);
    sizes[axis] = shift;
    if (shift) roll_blocks(c, shifts, sizes, strides, axis + 1, from + kept * strides[axis], to);
}

static int run_roll(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *shift = c->inputs[1], *axes = c->inputs[2];
    int64_t shifts[WF_MAX_RANK] = {0}, sizes[WF_MAX_RANK], strides[WF_MAX_RANK];
    for (int64_t i = 0; i < axes->count; i++) {
        int axis;
        WF_TRY(normalize_axis(c, wf_index(axes->data, axes->dtype, i), x->rank, &axis));
        const int64_t size = larger(x->dims[axis], 1);
        shifts[axis] = (shifts[axis] + wf_index(shift->data, shift->dtype, i) % size + size) % size;
    }
    find_strides(x->rank, x->dims, strides);
    if (x->count) roll_blocks(c, shifts, sizes, strides, 0, 0, 0);
    return WF_OK;
}

const wf_kernel transpose_kernel = WF_KERNEL(prepare_transpose, run_planned_copy);
const wf_kernel invert_permutation_kernel =
    WF_KERNEL(prepare_invert_permutation, run_invert_permutation);
const wf_kernel tile_kernel = WF_KERNEL(prepare_tile, run_planned_copy);
const wf_kernel broadcast_to_kernel = WF_KERNEL(prepare_broadcast_to, run_planned_copy);
const wf_kernel reverse_kernel = WF_KERNEL(prepare_reverse, run_planned_copy);
const wf_kernel reverse_sequence_kernel = WF_KERNEL(prepare_reverse_sequence, run_reverse_sequence);
const wf_kernel roll_kernel = WF_KERNEL(prepare_roll, run_roll);
