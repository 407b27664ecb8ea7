/* MatrixDiag, MatrixDiagPart, MatrixSetDiag (the main diagonal) and MatrixBandPart. */
#include <string.h>

#include "weirflow.h"

typedef struct layout {
    int64_t count, rows, columns, length; /* of the batch, a matrix, and its diagonal */
    int64_t item;
    int64_t below, above; /* how many diagonals MatrixBandPart keeps on each side */
} layout;

/* Describes `matrices` in a new state. */
static int describe(wf_context *c, const wf_tensor *matrices, layout **out) {
    WF_REQUIRE(c, matrices->rank >= 2, "The input must hold matrices, but has shape %s.",
               WF_SHAPE(matrices));
    layout *l = *out = wf_allocate_state(c, sizeof *l);
    if (!l) return WF_RESOURCE_EXHAUSTED;
    l->rows = matrices->dims[matrices->rank - 2], l->columns = matrices->dims[matrices->rank - 1];
    l->length = l->rows < l->columns ? l->rows : l->columns;
    l->count = l->length ? matrices->count / (l->rows * l->columns) : 0;
    l->item = wf_item_size(matrices->dtype);
    if (!l->count) wf_choose(c, NULL);
    return WF_OK;
}

static inline __attribute__((always_inline)) void move_items(const layout *l, char *matrices,
                                                             char *packed, int pack, int64_t item) {
    for (int64_t m = 0; m < l->count; m++, matrices += l->rows * l->columns * item)
        for (int64_t i = 0; i < l->length; i++, packed += item) {
            char *element = matrices + i * (l->columns + 1) * item;
            memcpy(pack ? packed : element, pack ? element : packed, (size_t)item);
        }
}

/* Copies the diagonals into `packed` if `pack`, and otherwise out of it. */
static inline int move(const layout *l, void *matrices, void *packed, int pack) {
    if (l->item == 4) move_items(l, matrices, packed, pack, 4);
    else if (l->item == 8) move_items(l, matrices, packed, pack, 8);
    else move_items(l, matrices, packed, pack, l->item);
    return WF_OK;
}

static int prepare_diag(wf_context *c) {
    const wf_tensor *diagonal = c->inputs[0];
    WF_REQUIRE(c, diagonal->rank >= 1 && diagonal->rank < WF_MAX_RANK,
               "The diagonal must hold vectors, but has shape %s.", WF_SHAPE(diagonal));
    int64_t dims[WF_MAX_RANK];
    memcpy(dims, diagonal->dims, (size_t)diagonal->rank * sizeof *dims);
    int64_t n = dims[diagonal->rank] = dims[diagonal->rank - 1];
    WF_TRY(wf_resize(c, 0, diagonal->rank + 1, dims));
    layout *l = NULL;
    return describe(c, &(wf_tensor){NULL, dims, diagonal->count * n, diagonal->dtype,
                                    diagonal->rank + 1}, &l);
}

static int run_diag(wf_context *c) {
    memset(c->outputs[0]->data, 0, (size_t)wf_bytes(c->outputs[0]));
    return move(c->state, c->outputs[0]->data, c->inputs[0]->data, 0);
}

const wf_kernel diag = WF_KERNEL(prepare_diag, run_diag);

static int prepare_diag_part(wf_context *c) {
    layout *l = NULL;
    WF_TRY(describe(c, c->inputs[0], &l));
    int rank = c->inputs[0]->rank - 1;
    int64_t dims[WF_MAX_RANK];
    memcpy(dims, c->inputs[0]->dims, (size_t)rank * sizeof *dims);
    dims[rank - 1] = l->length;
    return wf_resize(c, 0, rank, dims);
}

static int run_diag_part(wf_context *c) {
    return move(c->state, c->inputs[0]->data, c->outputs[0]->data, 1);
}

const wf_kernel diag_part = WF_KERNEL(prepare_diag_part, run_diag_part);

static int prepare_set_diag(wf_context *c) {
    const wf_tensor *matrices = c->inputs[0], *diagonal = c->inputs[1];
    layout *l = NULL;
    WF_TRY(describe(c, matrices, &l));
    int fits = diagonal->rank == matrices->rank - 1;
    for (int axis = 0, last = diagonal->rank - 1; fits && axis <= last; axis++)
        fits = diagonal->dims[axis] == (axis < last ? matrices->dims[axis] : l->length);
    WF_REQUIRE(c, fits, "A diagonal of shape %s does not fit matrices of shape %s.",
               WF_SHAPE(diagonal), WF_SHAPE(matrices));
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_COPY_OF, 0, 0);
}

static int run_set_diag(wf_context *c) {
    return move(c->state, c->outputs[0]->data, c->inputs[1]->data, 0);
}

const wf_kernel set_diag = WF_KERNEL(prepare_set_diag, run_set_diag);

static int prepare_band_part(wf_context *c) {
    layout *l = NULL;
    WF_TRY(describe(c, c->inputs[0], &l));
    WF_REQUIRE(c, c->inputs[1]->rank == 0 && c->inputs[2]->rank == 0,
               "num_lower and num_upper must be scalars, but have shapes %s and %s.",
               WF_SHAPE(c->inputs[1]), WF_SHAPE(c->inputs[2]));
    l->below = wf_index(wf_read(c, 1), c->inputs[1]->dtype, 0);
    l->above = wf_index(wf_read(c, 2), c->inputs[2]->dtype, 0);
    WF_REQUIRE(c, l->below <= l->rows && l->above <= l->columns,
               "A band of %lld diagonals below and %lld above does not fit matrices of shape %s. "
               "Pass -1 to keep a whole triangle.", (long long)l->below, (long long)l->above,
               WF_SHAPE(c->inputs[0]));
    if (l->below < 0) l->below = l->rows;
    if (l->above < 0) l->above = l->columns;
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_COPY_OF, 0, 0);
}

static int run_band_part(wf_context *c) {
    const layout *l = c->state;
    char *row = c->outputs[0]->data;
    for (int64_t m = 0; m < l->count; m++)
        for (int64_t i = 0; i < l->rows; i++, row += l->columns * l->item) {
            int64_t first = i - l->below, end = i + l->above + 1;
            if (first > l->columns) first = l->columns;
            if (first > 0) memset(row, 0, (size_t)(first * l->item));
            if (end < l->columns)
                memset(row + end * l->item, 0, (size_t)((l->columns - end) * l->item));
        }
    return WF_OK;
}

const wf_kernel band_part = WF_KERNEL(prepare_band_part, run_band_part);
