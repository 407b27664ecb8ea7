/* Where the heads of _Attention and _OpenAttention lie. The ops' `configure` has checked their
 * attributes against each other. */
#include "attention.h"

static int prepare_attention(wf_context *c) {
    const wf_attribute *batch = wf_attr(c, "batch");
    const int64_t *sizes = wf_attr(c, "sizes")->ints, *counts = wf_attr(c, "counts")->ints;
    const int64_t *given = wf_attr(c, "views")->ints, item = pick_loops(c)->item;
    heads h = {batch->count, .queries = sizes[0], .keys = sizes[1], .depth = sizes[2],
               .width = sizes[3]};
    for (int axis = 0; axis < h.batch_rank; axis++) h.batch_dims[axis] = batch->ints[axis];
    for (int operand = 0; operand < c->input_count; operand++) {
        WF_REQUIRE(c, c->inputs[operand]->count >= counts[operand],
                   "Operand %d, of shape %s, is too small for its view.", operand,
                   WF_SHAPE(c->inputs[operand]));
        view *v = &h.operands[operand];
        v->offset = *given++ * item;
        for (int axis = 0; axis < h.batch_rank + 2; axis++) v->strides[axis] = *given++ * item;
    }
    return plan_attention(c, &h);
}

/* The dims and strides of x with its axes in this order; with none, padded to the rank. */
static void read_operand(const wf_tensor *x, const int64_t *order, int rank, int64_t *dims,
                         view *v) {
    int64_t strides[WF_MAX_RANK], stride = wf_item_size(x->dtype);
    for (int axis = x->rank - 1; axis >= 0; stride *= x->dims[axis--]) strides[axis] = stride;
    for (int axis = 0; axis < rank; axis++) {
        int source = order ? order[axis] : axis - (rank - x->rank);
        dims[axis] = source < 0 ? 1 : x->dims[source];
        v->strides[axis] = dims[axis] == 1 ? 0 : strides[source];
    }
}

static bool broadcast_into(int64_t *merged, const int64_t *dims, int rank) {
    bool fits = true;
    for (int axis = 0; axis < rank; axis++) {
        if (merged[axis] == 1) merged[axis] = dims[axis];
        fits &= dims[axis] == 1 || dims[axis] == merged[axis];
    }
    return fits;
}

static int prepare_open_attention(wf_context *c) {
    const int64_t *orders = wf_attr(c, "orders")->ints;
    const int rank = wf_attr(c, "perm")->count, rows = rank - 2, columns = rank - 1;
    int64_t dims[FIRST_MASK + MAX_MASKS][WF_MAX_RANK], merged[WF_MAX_RANK];
    heads h = {.batch_rank = rank - 2};
    for (int operand = 0; operand < c->input_count; operand++) {
        const wf_tensor *x = c->inputs[operand];
        bool is_mask = operand >= FIRST_MASK;
        WF_REQUIRE(c, is_mask ? x->rank <= rank : x->rank == rank,
                   "Shape %s does not fit attention of rank %d.", WF_SHAPE(x), rank);
        read_operand(x, is_mask ? NULL : orders + operand * rank, rank, dims[operand],
                     &h.operands[operand]);
    }
    const int64_t *q = dims[QUERIES], *k = dims[KEYS], *v = dims[VALUES];
    memcpy(merged, q, rank * sizeof *q);
    WF_REQUIRE(c, broadcast_into(merged, k, h.batch_rank) && q[columns] == k[columns],
               "Cannot multiply queries of shape %s by keys of shape %s.",
               wf_dims_text(rank, q).text, wf_dims_text(rank, k).text);
    merged[columns] = k[rows];
    for (int operand = FIRST_MASK; operand < c->input_count; operand++) {
        wf_text before = wf_dims_text(rank, merged);
        WF_REQUIRE(c, broadcast_into(merged, dims[operand], rank),
                   "Scores of shape %s and a mask of shape %s do not broadcast.", before.text,
                   WF_SHAPE(c->inputs[operand]));
    }
    wf_text weights = wf_dims_text(rank, merged);
    WF_REQUIRE(c, broadcast_into(merged, v, h.batch_rank) && merged[columns] == v[rows],
               "Cannot multiply weights of shape %s by values of shape %s.", weights.text,
               wf_dims_text(rank, v).text);
    memcpy(h.batch_dims, merged, h.batch_rank * sizeof *merged);
    h.queries = merged[rows], h.keys = v[rows], h.depth = q[columns], h.width = v[columns];
    return plan_attention(c, &h);
}

const wf_kernel attention = WF_KERNEL(prepare_attention, NULL);
const wf_kernel open_attention = WF_KERNEL(prepare_open_attention, NULL);
