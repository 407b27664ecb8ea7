/* Gathering along one axis. The table is [batches, outer, limit, slice], the indices are
 * [batches, count], and the result is [batches, outer, count, slice]. */
#include "copy.h"

typedef struct gather_state {
    int64_t outer, limit, count, slice_bytes;
    int64_t slices; /* in the result; zero if it is empty */
    int axis;
} gather_state;

typedef struct gather_job {
    const gather_state *state;
    const wf_tensor *indices;
    const char *table;
    char *out;
} gather_job;

static int refuse_index(wf_context *c, int64_t index) {
    const gather_state *s = c->state;
    return wf_fail(c, WF_INVALID_ARGUMENT, "Index %" PRId64 " is out of range for axis %d of shape "
                   "%s: it must be in [0, %" PRId64 ").", index, s->axis, WF_SHAPE(c->inputs[0]),
                   s->limit);
}

static void gather_slices(void *argument, int64_t begin, int64_t end, int worker) {
    const gather_job *job = argument;
    const gather_state *s = job->state;
    const void *indices = job->indices->data;
    const int dtype = job->indices->dtype;
    int64_t slab = begin / s->count, first = begin % s->count;
    int64_t batch = slab / s->outer, within = slab % s->outer;
    for (; begin < end; slab++, first = 0) {
        const int64_t count = smaller(s->count - first, end - begin);
        const int64_t at = batch * s->count + first;
        const char *table = job->table + slab * s->limit * s->slice_bytes;
        char *out = job->out + begin * s->slice_bytes;
#define COPY(size)                       \
    for (int64_t i = 0; i < count; i++) \
    memcpy(out + i * size, table + wf_index(indices, dtype, at + i) * size, size)
        WITH_CONSTANT_SIZE(s->slice_bytes, COPY)
#undef COPY
        begin += count;
        if (++within == s->outer) within = 0, batch++;
    }
}

static int run_gather(wf_context *c) {
    const gather_state *s = c->state;
    const wf_tensor *indices = c->inputs[1];
    for (int64_t i = 0; i < indices->count; i++) {
        const int64_t index = wf_index(indices->data, indices->dtype, i);
        if ((uint64_t)index >= (uint64_t)s->limit) return refuse_index(c, index);
    }
    gather_job job = {s, indices, c->inputs[0]->data, c->outputs[0]->data};
    if (s->slices * s->slice_bytes > TILE_BYTES)
        wf_parallel_for(c, s->slices, 1 + NANOSECONDS_PER_BYTE * s->slice_bytes, gather_slices,
                        &job);
    else if (s->slices)
        gather_slices(&job, 0, s->slices, 0);
    return WF_OK;
}

static int run_gather_one(wf_context *c) {
    const gather_state *s = c->state;
    const int64_t index = wf_index(c->inputs[1]->data, c->inputs[1]->dtype, 0);
    if ((uint64_t)index >= (uint64_t)s->limit) return refuse_index(c, index);
    copy_bytes(c->outputs[0]->data, (char *)c->inputs[0]->data + index * s->slice_bytes,
               s->slice_bytes);
    return WF_OK;
}

/* Serves Gather, which has no axis, and GatherV2. */
static int prepare_gather(wf_context *c) {
    NEW_STATE(c, gather_state, s, 0);
    const wf_tensor *table = c->inputs[0], *indices = c->inputs[1];
    int64_t batch_dims = 0;
    WF_REQUIRE(c, table->rank > 0, "Cannot gather from a scalar.");
    if (c->input_count > 2) {
        WF_TRY(read_axis(c, 2, table->rank, &s->axis));
        batch_dims = wf_attr_int(c, "batch_dims");
        if (batch_dims < 0) batch_dims += indices->rank;
    }
    WF_REQUIRE(c, batch_dims >= 0 && batch_dims <= smaller(s->axis, indices->rank), "`batch_dims` "
               "must be at most the axis (%d) and the rank of the indices (%d).", s->axis,
               indices->rank);
    const int batched = (int)batch_dims;
    for (int i = 0; i < batched; i++)
        WF_REQUIRE(c, table->dims[i] == indices->dims[i], "Shapes %s and %s must agree in their "
                   "first %d axes.", WF_SHAPE(table), WF_SHAPE(indices), batched);
    REQUIRE_RANK(c, table->rank - 1 + indices->rank - batched);
    vector dims = {0};
    append(&dims, table->dims, 0, s->axis);
    append(&dims, indices->dims, batched, indices->rank);
    append(&dims, table->dims, s->axis + 1, table->rank);
    WF_TRY(resize_to(c, 0, &dims));

    s->outer = product(table->dims, batched, s->axis);
    s->limit = table->dims[s->axis];
    s->count = product(indices->dims, batched, indices->rank);
    s->slice_bytes = product(table->dims, s->axis + 1, table->rank) * wf_item_size(table->dtype);
    s->slices = s->slice_bytes ? indices->count * s->outer : 0;
    wf_set_cost(c, s->slices * (1 + NANOSECONDS_PER_BYTE * s->slice_bytes));
    if (s->slices == 1) wf_choose(c, run_gather_one);
    return WF_OK;
}

const wf_kernel gather_kernel = WF_KERNEL(prepare_gather, run_gather);
