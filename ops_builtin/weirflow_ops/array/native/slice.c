/* Reading and writing a regular region of a tensor: Slice, StridedSlice and their kin.
 *
 * Where `begin` varies but the region's shape does not, as in `x[i]` inside a loop, prepare
 * leaves `begin` alone, and run checks it and moves the region.
 */
#include "copy.h"

enum {
    MOST_ENTRIES = 63,       /* one for each bit of a mask */
    WORTH_PREPARING = 1 << 18 /* A view of this many bytes saves more than a prepare costs. */
};

/* An axis along which an entry of `begin` places the region. */
typedef struct moving_axis {
    int entry, axis;
    int64_t highest; /* the last start that fits */
    int64_t wrap;    /* added to a negative start */
    int64_t step;    /* in bytes */
} moving_axis;

typedef struct region {
    int64_t sizes[WF_MAX_RANK], steps[WF_MAX_RANK]; /* for each axis of the whole, in elements */
    int64_t start;
    vector dims; /* of the part, with new axes and without shrunk ones */
} region;

typedef struct slice_state {
    int moving_count;
    int part;           /* the input that is written into the region */
    int is_single_index; /* whether moving axes are indexed rather than sliced */
    moving_axis moving[WF_MAX_RANK];
    vector whole;
    copy_plan plan;
} slice_state;

static int refuse_start(wf_context *c, const slice_state *s, const moving_axis *m, int64_t start) {
    if (s->is_single_index)
        return wf_fail(c, WF_INVALID_ARGUMENT, "Index %" PRId64 " is out of range for axis %d of "
                       "shape %s.", start, m->axis, VECTOR_TEXT(s->whole));
    return wf_fail(c, WF_INVALID_ARGUMENT, "A slice of size %" PRId64 " from %" PRId64 " does not "
                   "fit in axis %d of shape %s.", s->whole.at[m->axis] - m->highest, start, m->axis,
                   VECTOR_TEXT(s->whole));
}

/* How many bytes the moving axes shift the region by. `begin` is always the second input. */
ALWAYS_INLINE int find_shift(wf_context *c, const slice_state *s, const void *begin,
                             int64_t *shift) {
    *shift = 0;
    for (int i = 0; i < s->moving_count; i++) {
        const moving_axis *m = &s->moving[i];
        const int64_t given = wf_index(begin, c->inputs[1]->dtype, m->entry);
        const int64_t start = given < 0 ? given + m->wrap : given;
        if (start < 0 || start > m->highest) return refuse_start(c, s, m, given);
        *shift += start * m->step;
    }
    return WF_OK;
}

/* ---- Finding the region ---- */

static void take_whole_axis(region *r, int axis, int64_t size) {
    r->sizes[axis] = r->dims.at[r->dims.length++] = size;
}

/* As Python does it: ends beyond the axis are clamped. */
static int64_t clamp_end(int64_t end, int64_t size, int64_t stride) {
    if (end < 0) end += size;
    return stride > 0 ? larger(0, smaller(end, size)) : larger(-1, smaller(end, size - 1));
}

static int64_t read_entry(wf_context *c, int input, int entry) {
    return wf_index(wf_read(c, input), c->inputs[input]->dtype, entry);
}

static void take_range(wf_context *c, region *r, int entry, int axis, int64_t size,
                       int64_t stride) {
    const int64_t low = stride > 0 ? 0 : size - 1, high = stride > 0 ? size : -1;
    const int64_t begin = wf_attr_int(c, "begin_mask") >> entry & 1
                              ? low : clamp_end(read_entry(c, 1, entry), size, stride);
    const int64_t end = wf_attr_int(c, "end_mask") >> entry & 1
                            ? high : clamp_end(read_entry(c, 2, entry), size, stride);
    const int64_t span = end - begin;
    const int64_t count = span == 0 || (span < 0) != (stride < 0) ? 0 : divide_up(span, stride);
    take_whole_axis(r, axis, count);
    if (count > 0) r->start += begin * r->steps[axis];
    if (count > 1) r->steps[axis] *= stride;
}

static int find_strided_region(wf_context *c, slice_state *s, int dtype, region *r) {
    const vector *whole = &s->whole;
    const int64_t entries = c->inputs[1]->count;
    for (int i = 1; i <= 3; i++)
        WF_REQUIRE(c, c->inputs[i]->rank == 1 && c->inputs[i]->count == entries &&
                   entries <= MOST_ENTRIES, "`begin`, `end` and `strides` must be vectors of one "
                   "length, at most %d, but have shapes %s, %s and %s.", MOST_ENTRIES,
                   WF_SHAPE(c->inputs[1]), WF_SHAPE(c->inputs[2]), WF_SHAPE(c->inputs[3]));
    const uint64_t used = ((uint64_t)1 << entries) - 1;
    const uint64_t ellipsis = (uint64_t)wf_attr_int(c, "ellipsis_mask") & used;
    const uint64_t fresh = (uint64_t)wf_attr_int(c, "new_axis_mask") & used & ~ellipsis;
    const uint64_t plain = used & ~ellipsis & ~fresh;
    const uint64_t shrunk = (uint64_t)wf_attr_int(c, "shrink_axis_mask") & plain;
    const int indexed = __builtin_popcountll(plain);
    WF_REQUIRE(c, !(ellipsis & (ellipsis - 1)), "An index can have only one ellipsis.");
    WF_REQUIRE(c, indexed <= whole->length, "Too many indices (%d) for shape %s.", indexed,
               VECTOR_TEXT(*whole));
    REQUIRE_RANK(c, whole->length + __builtin_popcountll(fresh) - __builtin_popcountll(shrunk));

    s->is_single_index = 1;
    r->start = r->dims.length = 0;
    find_strides(whole->length, whole->at, r->steps);
    int axis = 0;
    for (int entry = 0; entry < entries; entry++) {
        if (ellipsis >> entry & 1) {
            for (int i = indexed; i < whole->length; i++, axis++)
                take_whole_axis(r, axis, whole->at[axis]);
            continue;
        }
        if (fresh >> entry & 1) {
            r->dims.at[r->dims.length++] = 1;
            continue;
        }
        const int64_t stride = read_entry(c, 3, entry), size = whole->at[axis];
        WF_REQUIRE(c, stride != 0, "The step of a slice cannot be zero.");
        if (shrunk >> entry & 1) {
            WF_REQUIRE(c, stride > 0, "A single index cannot have a negative stride.");
            s->moving[s->moving_count++] =
                (moving_axis){entry, axis, size - 1, size, r->steps[axis] * wf_item_size(dtype)};
            r->sizes[axis] = 1;
        } else {
            take_range(c, r, entry, axis, size, stride);
        }
        axis++;
    }
    for (; axis < whole->length; axis++) take_whole_axis(r, axis, whole->at[axis]);
    return WF_OK;
}

/* A size of -1 stands for the rest of the axis. */
static int find_block(wf_context *c, slice_state *s, int dtype, const vector *sizes, region *r) {
    const vector *whole = &s->whole;
    WF_TRY(require_one_for_each_axis(c, 1, "begin", whole->length));
    r->start = r->dims.length = 0;
    find_strides(whole->length, whole->at, r->steps);
    for (int axis = 0; axis < whole->length; axis++) {
        const int64_t limit = whole->at[axis];
        int64_t size = sizes->at[axis];
        if (size == -1) size = limit - larger(0, smaller(read_entry(c, 1, axis), limit));
        WF_REQUIRE(c, size >= 0 && size <= limit, "A slice of size %s does not fit in shape %s.",
                   VECTOR_TEXT(*sizes), VECTOR_TEXT(*whole));
        take_whole_axis(r, axis, size);
        s->moving[s->moving_count++] =
            (moving_axis){axis, axis, limit - size, 0, r->steps[axis] * wf_item_size(dtype)};
    }
    return WF_OK;
}

/* ---- Reading ---- */

static int run_read(wf_context *c) {
    const slice_state *s = c->state;
    int64_t shift;
    WF_TRY(find_shift(c, s, c->inputs[1]->data, &shift));
    if (s->plan.tiles)
        run_plan(c, &s->plan, c->outputs[0]->data, (char *)c->inputs[0]->data + shift);
    return WF_OK;
}

/* The same, for a small region that is all in one piece. */
static int run_read_stretch(wf_context *c) {
    const slice_state *s = c->state;
    int64_t shift;
    WF_TRY(find_shift(c, s, c->inputs[1]->data, &shift));
    copy_bytes(c->outputs[0]->data, (char *)c->inputs[0]->data + s->plan.from_offset + shift,
               s->plan.bytes);
    return WF_OK;
}

/* A view keeps the whole alive, and stops others from updating it in place: too high a price for
 * a few elements of a large tensor. */
static int would_pin(const wf_tensor *whole, int64_t bytes) {
    return bytes <= 256 && wf_bytes(whole) > 16 * 256;
}

static int finish_read(wf_context *c, slice_state *s, const region *r) {
    copy_plan *plan = &s->plan;
    int64_t dense[WF_MAX_RANK];
    WF_TRY(resize_to(c, 0, &r->dims));
    find_strides(s->whole.length, r->sizes, dense);
    plan_start(plan, c->inputs[0]->dtype);
    for (int i = 0; i < s->whole.length; i++) plan_axis(plan, r->sizes[i], r->steps[i], dense[i]);
    plan_offsets(plan, r->start, 0);
    const int is_stretch = plan->bytes > 0 && plan_is_contiguous(plan);
    if (is_stretch && !would_pin(c->inputs[0], plan->bytes) &&
        (!s->moving_count || plan->bytes >= WORTH_PREPARING || wf_invariant(c, 1))) {
        int64_t shift = 0;
        if (s->moving_count) WF_TRY(find_shift(c, s, wf_read(c, 1), &shift));
        return view_of_input(c, plan->from_offset + shift);
    }
    plan_copy(plan);
    wf_set_cost(c, 2 + NANOSECONDS_PER_BYTE * plan->bytes);
    wf_choose(c, is_stretch ? run_read_stretch : run_read);
    return WF_OK;
}

static int prepare_strided_slice(wf_context *c) {
    NEW_STATE(c, slice_state, s, 0);
    region r;
    s->whole = dims_of(c->inputs[0]);
    WF_TRY(find_strided_region(c, s, c->inputs[0]->dtype, &r));
    return finish_read(c, s, &r);
}

static int prepare_slice(wf_context *c) {
    NEW_STATE(c, slice_state, s, 0);
    region r;
    vector sizes;
    s->whole = dims_of(c->inputs[0]);
    WF_TRY(require_one_for_each_axis(c, 2, "size", s->whole.length));
    WF_TRY(read_vector(c, 2, "size", &sizes));
    WF_TRY(find_block(c, s, c->inputs[0]->dtype, &sizes, &r));
    return finish_read(c, s, &r);
}

/* ---- Writing ---- */

static int run_write(wf_context *c) {
    const slice_state *s = c->state;
    int64_t shift;
    WF_TRY(find_shift(c, s, c->inputs[1]->data, &shift));
    if (s->plan.tiles)
        run_plan(c, &s->plan, (char *)c->outputs[0]->data + shift, c->inputs[s->part]->data);
    return WF_OK;
}

static int run_write_over_zeros(wf_context *c) {
    const wf_tensor *out = c->outputs[0];
    if (out->count) memset(out->data, 0, (size_t)wf_bytes(out));
    return run_write(c);
}

/* The steps through `part`, for each axis of the whole, when it is broadcast to the region. */
static int broadcast_part(wf_context *c, const wf_tensor *part, const region *r, int rank,
                          int64_t *steps) {
    int fits = part->rank <= r->dims.length, axis = rank - 1;
    int64_t step = 1;
    for (int i = 0; i < rank; i++) steps[i] = 0;
    for (int i = 1; fits && i <= r->dims.length; i++) {
        const int64_t size = r->dims.at[r->dims.length - i];
        const int64_t given = i <= part->rank ? part->dims[part->rank - i] : 1;
        fits = given == size || given == 1;
        if (size == 1) continue;
        while (r->sizes[axis] == 1) axis--; /* The two agree once their ones are left out. */
        steps[axis--] = given == 1 ? 0 : step;
        step *= given;
    }
    WF_REQUIRE(c, fits, "A value of shape %s does not fit a slice of shape %s.", WF_SHAPE(part),
               VECTOR_TEXT(r->dims));
    return WF_OK;
}

/* The last input goes into the region. The caller finishes the plan. */
static int plan_write(wf_context *c, slice_state *s, const region *r, int may_broadcast) {
    const wf_tensor *part = c->inputs[s->part = c->input_count - 1];
    int64_t steps[WF_MAX_RANK];
    WF_REQUIRE(c, may_broadcast || has_dims(part, r->dims.length, r->dims.at), "A value of shape "
               "%s does not fit a slice of shape %s.", WF_SHAPE(part), VECTOR_TEXT(r->dims));
    WF_TRY(broadcast_part(c, part, r, s->whole.length, steps));
    plan_start(&s->plan, part->dtype);
    for (int i = 0; i < s->whole.length; i++)
        plan_axis(&s->plan, r->sizes[i], steps[i], r->steps[i]);
    plan_offsets(&s->plan, 0, r->start);
    return resize_to(c, 0, &s->whole);
}

static int finish_in_place(wf_context *c, slice_state *s, const region *r, int adds) {
    WF_TRY(plan_write(c, s, r, !adds));
    if (adds) plan_sum(&s->plan, c->inputs[0]->dtype);
    else plan_copy(&s->plan);
    wf_set_cost(c, 2 + NANOSECONDS_PER_BYTE * s->plan.bytes);
    return wf_share(c, 0, WF_COPY_OF, 0, 0);
}

static int prepare_strided_in_place(wf_context *c, int adds) {
    NEW_STATE(c, slice_state, s, 0);
    region r;
    s->whole = dims_of(c->inputs[0]);
    WF_TRY(find_strided_region(c, s, c->inputs[0]->dtype, &r));
    return finish_in_place(c, s, &r, adds);
}

static int prepare_strided_update(wf_context *c) { return prepare_strided_in_place(c, 0); }
static int prepare_strided_add(wf_context *c) { return prepare_strided_in_place(c, 1); }

static int prepare_slice_add(wf_context *c) {
    NEW_STATE(c, slice_state, s, 0);
    region r;
    const vector sizes = dims_of(c->inputs[2]);
    s->whole = dims_of(c->inputs[0]);
    WF_REQUIRE(c, sizes.length == s->whole.length, "A slice of size %s does not fit in shape %s.",
               VECTOR_TEXT(sizes), VECTOR_TEXT(s->whole));
    WF_TRY(find_block(c, s, c->inputs[0]->dtype, &sizes, &r));
    return finish_in_place(c, s, &r, 1);
}

static int prepare_strided_slice_grad(wf_context *c) {
    NEW_STATE(c, slice_state, s, 0);
    region r;
    WF_TRY(read_shape(c, 0, &s->whole));
    WF_TRY(find_strided_region(c, s, c->inputs[4]->dtype, &r));
    WF_TRY(plan_write(c, s, &r, 0));
    plan_copy(&s->plan);
    return WF_OK;
}

const wf_kernel slice_kernel = WF_KERNEL(prepare_slice, run_read);
const wf_kernel slice_add_kernel = WF_KERNEL(prepare_slice_add, run_write);
const wf_kernel strided_slice_kernel = WF_KERNEL(prepare_strided_slice, run_read);
const wf_kernel strided_update_kernel = WF_KERNEL(prepare_strided_update, run_write);
const wf_kernel strided_add_kernel = WF_KERNEL(prepare_strided_add, run_write);
const wf_kernel strided_slice_grad_kernel =
    WF_KERNEL(prepare_strided_slice_grad, run_write_over_zeros);
