#include "weirflow_module.h"

#include <string.h>

/* ScaleRows(x: float32 [rows, n], factors: float32 [n], *, offset: float): x * factors + offset. */

typedef struct {
    float offset;
    int is_packed;
    float factors[];
} scaling;

typedef struct {
    const float *x, *factors;
    float *y, *rows, offset;
    int64_t n;
} job;

static void scale_range(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    float *row = j->rows + worker * j->n;
    for (int64_t r = begin; r < end; r++) {
        for (int64_t i = 0; i < j->n; i++) row[i] = j->x[r * j->n + i] * j->factors[i] + j->offset;
        memcpy(j->y + r * j->n, row, (size_t)j->n * sizeof *row);
    }
}

static int scale_run(wf_context *c) {
    const scaling *s = c->state;
    job j = {c->inputs[0]->data, s->is_packed ? s->factors : c->inputs[1]->data,
             c->outputs[0]->data, NULL, s->offset, c->inputs[1]->count};
    WF_REQUIRE(c, wf_stream(c) == NULL, "The CPU has no stream.");
    j.rows = wf_scratch(c, (size_t)(wf_threads(c) * j.n) * sizeof(float));
    if (!j.rows) return WF_RESOURCE_EXHAUSTED;
    wf_parallel_for(c, c->inputs[0]->dims[0], (double)j.n, scale_range, &j);
    return WF_OK;
}

static int scale_prepare(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *factors = c->inputs[1];
    WF_REQUIRE(c, c->size >= sizeof *c && c->api->size >= sizeof *c->api, "A struct has shrunk.");
    WF_REQUIRE(c, c->input_count == 2 && c->output_count == 1 && x->dtype == WF_FLOAT32 &&
                      wf_isa(c) >= WF_ISA_BASE, "The context has changed.");
    WF_REQUIRE(c, x->rank == 2 && factors->rank == 1 && x->dims[1] == factors->count,
               "Cannot scale %s by %s.", WF_SHAPE(x), WF_SHAPE(factors));
    scaling *s = wf_allocate_state(c, sizeof *s + (size_t)wf_bytes(factors));
    if (!s) return WF_RESOURCE_EXHAUSTED;
    s->offset = (float)wf_attr_float(c, "offset");
    const void *invariant = wf_invariant(c, 1);
    s->is_packed = invariant != NULL;
    if (invariant) memcpy(s->factors, invariant, (size_t)wf_bytes(factors));
    wf_set_cost(c, (double)x->count);
    wf_choose(c, x->count ? scale_run : NULL);
    WF_TRY(wf_resize_like(c, 0, 0));
    return wf_share(c, 0, WF_MAY_OVERWRITE, 0, 0);
}

/* SplitOff(x: int64 [n], start: int32, *, mark: int): x[start:], and x with x[0] = mark. */

static int split_prepare(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    WF_REQUIRE(c, x->rank == 1 && c->inputs[1]->rank == 0, "Expected a vector and a scalar.");
    int64_t start = wf_index(wf_read(c, 1), WF_INT32, 0), left = x->count - start;
    if (start < 0 || left < 1) return wf_fail(c, WF_OUT_OF_RANGE, "No element %d.", (int)start);
    int64_t *mark = wf_allocate_state(c, sizeof *mark);
    if (!mark) return WF_RESOURCE_EXHAUSTED;
    *mark = wf_attr_int(c, "mark");
    WF_TRY(wf_resize(c, 0, 1, &left));
    WF_TRY(wf_share(c, 0, WF_VIEW_OF, 0, start * wf_item_size(x->dtype)));
    WF_TRY(wf_resize_like(c, 1, 0));
    return wf_share(c, 1, WF_COPY_OF, 0, 0);
}

static int split_run(wf_context *c) {
    *(int64_t *)c->outputs[1]->data = *(const int64_t *)c->state;
    return WF_OK;
}

/* Starting(words: string, *, letter: str): the words that start with it. The data set the size. */

static int starting_prepare(wf_context *c) {
    char *letter = wf_allocate_state(c, 1);
    if (!letter) return WF_RESOURCE_EXHAUSTED;
    *letter = wf_attr_text(c, "letter")[0];
    return WF_OK;
}

static int starting_run(wf_context *c) {
    int64_t length, count = 0;
    for (int pass = 0; pass < 2; pass++) {
        if (pass) {
            WF_TRY(wf_resize(c, 0, 1, &count));
            if (!wf_mutable_data(c, 0)) return WF_RESOURCE_EXHAUSTED;
            count = 0;
        }
        for (int64_t i = 0; i < c->inputs[0]->count; i++) {
            const char *word = wf_string(c, 0, i, &length);
            if (!length || *word != *(const char *)c->state) continue;
            if (pass) WF_TRY(wf_set_string(c, 0, count, word, length));
            count++;
        }
    }
    return WF_OK;
}

static const wf_kernel scale_rows = WF_KERNEL(scale_prepare, NULL);
static const wf_kernel split_off = WF_KERNEL(split_prepare, split_run);
static const wf_kernel starting = WF_KERNEL(starting_prepare, starting_run);

WF_MODULE(frozen_native, WF_EXPORT(scale_rows), WF_EXPORT(split_off), WF_EXPORT(starting))
