/* DynamicPartition and DynamicStitch, whose results are sized by the data. */
#include "copy.h"

static int starts_with(const wf_tensor *t, const wf_tensor *prefix) {
    return t->rank >= prefix->rank && has_dims(prefix, prefix->rank, t->dims);
}

/* The state is the shape of a result, but for the number of its rows. */
static int plan_rows(wf_context *c, const wf_tensor *data, const wf_tensor *indices, vector *dims) {
    WF_REQUIRE(c, starts_with(data, indices), "The shape of the data, %s, must start with that of "
               "the indices, %s.", WF_SHAPE(data), WF_SHAPE(indices));
    REQUIRE_RANK(c, 1 + data->rank - indices->rank);
    dims->length = 1;
    dims->at[0] = 0;
    append(dims, data->dims, indices->rank, data->rank);
    return WF_OK;
}

static int allocate_rows(wf_context *c, int output, int64_t rows, char **data) {
    vector dims = *(const vector *)c->state;
    dims.at[0] = rows;
    WF_TRY(resize_to(c, output, &dims));
    *data = wf_mutable_data(c, output);
    return *data || c->outputs[output]->count == 0 ? WF_OK : WF_RESOURCE_EXHAUSTED;
}

static int64_t row_bytes(wf_context *c, int dtype) {
    const vector *dims = c->state;
    return product(dims->at, 1, dims->length) * wf_item_size(dtype);
}

static int prepare_partition(wf_context *c) {
    NEW_STATE(c, vector, dims, 0);
    return plan_rows(c, c->inputs[0], c->inputs[1], dims);
}

static int run_partition(wf_context *c) {
    const int32_t *parts = c->inputs[1]->data;
    const int64_t count = c->inputs[1]->count, bytes = row_bytes(c, c->inputs[0]->dtype);
    struct { int64_t rows; char *next; } *outputs =
        wf_scratch(c, sizeof *outputs * ((size_t)c->output_count + 1));
    if (!outputs) return WF_RESOURCE_EXHAUSTED;
    for (int i = 0; i < c->output_count; i++) outputs[i].rows = 0;
    for (int64_t i = 0; i < count; i++) {
        WF_REQUIRE(c, parts[i] >= 0 && parts[i] < c->output_count, "Partition %d is out of range: "
                   "it must be in [0, %d).", parts[i], c->output_count);
        outputs[parts[i]].rows++;
    }
    for (int i = 0; i < c->output_count; i++)
        WF_TRY(allocate_rows(c, i, outputs[i].rows, &outputs[i].next));
    for (int64_t i = 0; bytes && i < count; i++) {
        copy_bytes(outputs[parts[i]].next, (char *)c->inputs[0]->data + i * bytes, bytes);
        outputs[parts[i]].next += bytes;
    }
    return WF_OK;
}

static int prepare_stitch(wf_context *c) {
    NEW_STATE(c, vector, dims, 0);
    const int count = c->input_count / 2;
    WF_REQUIRE(c, count > 0, "There must be at least one tensor to stitch.");
    WF_TRY(plan_rows(c, c->inputs[count], c->inputs[0], dims));
    for (int i = 1; i < count; i++) {
        vector other;
        WF_TRY(plan_rows(c, c->inputs[count + i], c->inputs[i], &other));
        WF_REQUIRE(c, other.length == dims->length &&
                   !memcmp(other.at, dims->at, sizeof(int64_t) * (size_t)other.length),
                   "Cannot stitch slices of shapes %s and %s.",
                   wf_dims_text(dims->length - 1, dims->at + 1).text,
                   wf_dims_text(other.length - 1, other.at + 1).text);
    }
    return WF_OK;
}

static int run_stitch(wf_context *c) {
    const int count = c->input_count / 2;
    const int64_t bytes = row_bytes(c, c->inputs[count]->dtype);
    int64_t rows = 0;
    for (int i = 0; i < count; i++)
        for (int64_t k = 0; k < c->inputs[i]->count; k++) {
            const int64_t row = ((const int32_t *)c->inputs[i]->data)[k];
            WF_REQUIRE(c, row >= 0, "Indices cannot be negative, but one is %" PRId64 ".", row);
            rows = larger(rows, row + 1);
        }
    char *out;
    WF_TRY(allocate_rows(c, 0, rows, &out));
    if (rows == 0 || bytes == 0) return WF_OK;
    memset(out, 0, (size_t)(rows * bytes));
    for (int i = 0; i < count; i++)
        for (int64_t k = 0; k < c->inputs[i]->count; k++)
            copy_bytes(out + ((const int32_t *)c->inputs[i]->data)[k] * bytes,
                       (char *)c->inputs[count + i]->data + k * bytes, bytes);
    return WF_OK;
}

const wf_kernel partition_kernel = WF_KERNEL(prepare_partition, run_partition);
const wf_kernel stitch_kernel = WF_KERNEL(prepare_stitch, run_stitch);
