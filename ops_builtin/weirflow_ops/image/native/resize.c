/* ResizeBilinear and ResizeNearestNeighbor. Positions are float32, as they are in TensorFlow. */
#include "sampling.h"

typedef struct resizing {
    int64_t height, width;
    tap taps[]; /* one for each output row, then one for each output column */
} resizing;

static void fill_taps(wf_context *c, int nearest, int64_t from, int64_t to, int64_t stride,
                      tap *taps) {
    int corners = wf_attr_int(c, "align_corners"), centers = wf_attr_int(c, "half_pixel_centers");
    float scale = corners && to > 1 ? (float)(from - 1) / (float)(to - 1) : (float)from / (float)to;
    for (int64_t i = 0; i < to; i++) {
        float position = (centers ? (float)i + 0.5f : (float)i) * scale;
        if (nearest) position = corners ? roundf(position) : floorf(position);
        else if (centers) position -= 0.5f;
        taps[i] = tap_at(position, from, stride);
    }
}

static int prepare(wf_context *c, int nearest) {
    int64_t height = 0, width = 0;
    WF_TRY(read_size(c, 1, &height, &width));
    WF_REQUIRE(c, !wf_attr_int(c, "align_corners") || !wf_attr_int(c, "half_pixel_centers"),
               "Set at most one of align_corners and half_pixel_centers.");
    const int64_t *dims = c->inputs[0]->dims;
    WF_TRY(wf_resize(c, 0, 4, (int64_t[]){dims[0], height, width, dims[3]}));
    if (!dims[0] || !dims[3]) return wf_choose(c, NULL), WF_OK;
    /* Tables for an output that could never be allocated must not be filled first. */
    if ((double)height * width > 1e11 || height + width > 1 << 26)
        return wf_fail(c, WF_RESOURCE_EXHAUSTED, "An image of %lld x %lld pixels is too large.",
                       (long long)height, (long long)width);
    resizing *r = wf_allocate_state(c, sizeof *r + (size_t)(height + width) * sizeof(tap));
    if (!r) return WF_RESOURCE_EXHAUSTED;
    r->height = height, r->width = width;
    fill_taps(c, nearest, dims[1], height, dims[2] * dims[3], r->taps);
    fill_taps(c, nearest, dims[2], width, dims[3], r->taps + height);
    return WF_OK;
}

typedef struct job {
    const resizing *resizing;
    const wf_tensor *images;
    void *out;
} job;

static void blend_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const resizing *r = j->resizing;
    int64_t channels = j->images->dims[3], row_length = j->images->dims[2] * channels;
    for (int64_t i = begin; i < end; i++) {
        const float *image = j->images->data;
        image += i / r->height * j->images->dims[1] * row_length;
        blend_row(image, row_length, r->taps[i % r->height], r->taps + r->height, r->width,
                  channels, 0, (float *)j->out + i * r->width * channels);
    }
}

static void copy_rows(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const resizing *r = j->resizing;
    const int64_t *dims = j->images->dims;
    int64_t item = wf_item_size(j->images->dtype), pixel = dims[3] * item;
    char *out = (char *)j->out + begin * r->width * pixel;
    for (int64_t i = begin; i < end; i++) {
        const char *row = j->images->data;
        row += i / r->height * dims[1] * dims[2] * pixel + r->taps[i % r->height].lower * item;
        for (int64_t x = 0; x < r->width; x++, out += pixel)
            memcpy(out, row + r->taps[r->height + x].lower * item, (size_t)pixel);
    }
}

static int run(wf_context *c, wf_range_function rows) {
    job j = {c->state, c->inputs[0], c->outputs[0]->data};
    const int64_t *dims = c->outputs[0]->dims;
    wf_parallel_for(c, dims[0] * dims[1], dims[2] * (1.5 + 0.3 * dims[3]), rows, &j);
    return WF_OK;
}

static int prepare_bilinear(wf_context *c) { return prepare(c, 0); }
static int run_bilinear(wf_context *c) { return run(c, blend_rows); }
const wf_kernel resize_bilinear = WF_KERNEL(prepare_bilinear, run_bilinear);

static int prepare_nearest(wf_context *c) { return prepare(c, 1); }
static int run_nearest(wf_context *c) { return run(c, copy_rows); }
const wf_kernel resize_nearest = WF_KERNEL(prepare_nearest, run_nearest);
