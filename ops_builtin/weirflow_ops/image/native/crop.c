/* CropAndResize of float32 images, with bilinear sampling. */
#include "sampling.h"

static int prepare(wf_context *c) {
    int64_t height = 0, width = 0;
    WF_TRY(read_size(c, 3, &height, &width));
    const wf_tensor *boxes = c->inputs[1], *owners = c->inputs[2];
    WF_REQUIRE(c, boxes->rank == 2 && boxes->dims[1] == 4,
               "The boxes must have shape [count, 4], but have %s.", WF_SHAPE(boxes));
    WF_REQUIRE(c, owners->rank == 1 && owners->count == boxes->dims[0],
               "There must be one box index for each of the %lld boxes, but they have shape %s.",
               (long long)boxes->dims[0], WF_SHAPE(owners));
    float *outside = wf_allocate_state(c, sizeof *outside);
    if (!outside) return WF_RESOURCE_EXHAUSTED;
    *outside = (float)wf_attr_float(c, "extrapolation_value");
    return wf_resize(c, 0, 4, (int64_t[]){owners->count, height, width, c->inputs[0]->dims[3]});
}

/* Sample i of the `to` that span [start, stop], given as fractions of `from` pixels. */
static inline tap box_tap(float start, float stop, int64_t i, int64_t from, int64_t to,
                          int64_t stride) {
    float last = (float)(from - 1), position = 0.5f * (start + stop) * last;
    if (to > 1) position = start * last + (float)i * ((stop - start) * last / (float)(to - 1));
    return position >= 0 && position <= last ? tap_at(position, from, stride) : (tap){-1, -1, 0};
}

typedef struct job {
    const wf_tensor *images, *crops;
    const float *boxes;
    const int32_t *owners;
    tap *columns; /* a row of them for each worker */
    float outside;
} job;

static void crop_boxes(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const int64_t *dims = j->images->dims;
    int64_t height = j->crops->dims[1], width = j->crops->dims[2], channels = dims[3];
    int64_t row_length = dims[2] * channels;
    tap *columns = j->columns + worker * width;
    float *out = (float *)j->crops->data + begin * height * width * channels;
    for (int64_t b = begin; b < end; b++) {
        const float *box = j->boxes + 4 * b;
        const float *image = (const float *)j->images->data + j->owners[b] * dims[1] * row_length;
        for (int64_t x = 0; x < width; x++)
            columns[x] = box_tap(box[1], box[3], x, dims[2], width, channels);
        for (int64_t y = 0; y < height; y++, out += width * channels) {
            tap row = box_tap(box[0], box[2], y, dims[1], height, row_length);
            if (row.lower >= 0)
                blend_row(image, row_length, row, columns, width, channels, j->outside, out);
            else
                for (int64_t k = 0; k < width * channels; k++) out[k] = j->outside;
        }
    }
}

static int run(wf_context *c) {
    job j = {c->inputs[0], c->outputs[0], c->inputs[1]->data, c->inputs[2]->data, NULL,
             *(const float *)c->state};
    const int64_t *dims = j.crops->dims;
    for (int64_t b = 0; b < dims[0]; b++) {
        WF_REQUIRE(c, j.owners[b] >= 0 && j.owners[b] < j.images->dims[0],
                   "Box %lld is of image %d, but there are %lld images.", (long long)b, j.owners[b],
                   (long long)j.images->dims[0]);
        for (int k = 0; k < 4; k++)
            WF_REQUIRE(c, isfinite(j.boxes[4 * b + k]), "Box %lld is not finite.", (long long)b);
    }
    if (!j.crops->count) return WF_OK;
    j.columns = wf_scratch(c, (size_t)(wf_threads(c) * dims[2]) * sizeof(tap));
    if (!j.columns) return WF_RESOURCE_EXHAUSTED;
    wf_parallel_for(c, dims[0], dims[1] * dims[2] * (1.5 + 0.3 * dims[3]), crop_boxes, &j);
    return WF_OK;
}

const wf_kernel crop_and_resize = WF_KERNEL(prepare, run);
