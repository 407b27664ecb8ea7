#include "window.h"

/* With steps below this and sizes below 2^40, no sum or product of two overflows. */
#define MAX_STEP ((int64_t)1 << 31)

static int read_steps(wf_context *c, const char *name, int rank, const int64_t **steps) {
    const wf_attribute *attribute = wf_attr(c, name);
    bool valid = attribute->count == rank && attribute->ints[0] == 1 &&
                 attribute->ints[rank - 1] == 1;
    for (int axis = 0; valid && axis < rank; axis++)
        valid = attribute->ints[axis] > 0 && attribute->ints[axis] < MAX_STEP;
    WF_REQUIRE(c, valid, "`%s` must be %d positive numbers, with 1 for the batch and the channels, "
               "but is %s.", name, rank, wf_dims_text(attribute->count, attribute->ints).text);
    *steps = attribute->ints + 1;
    return WF_OK;
}

static int read_paddings(wf_context *c, int rank, bool is_explicit, const int64_t **paddings) {
    static const int64_t none[2 * MAX_SPATIAL];
    const wf_attribute *attribute = wf_attr(c, "explicit_paddings");
    const int64_t *given = attribute->ints;
    *paddings = none;
    if (!is_explicit) {
        WF_REQUIRE(c, !attribute->count, "`explicit_paddings` needs padding='EXPLICIT'.");
        return WF_OK;
    }
    bool valid = attribute->count == 2 * rank &&
                 !(given[0] | given[1] | given[2 * rank - 2] | given[2 * rank - 1]);
    for (int i = 0; valid && i < 2 * rank; i++) valid = given[i] >= 0 && given[i] < MAX_STEP;
    WF_REQUIRE(c, valid, "`explicit_paddings` must be %d pairs of sizes, with zeros for the batch "
               "and the channels, but is %s.", rank, wf_dims_text(attribute->count, given).text);
    *paddings = given + 2;
    return WF_OK;
}

static int read_channels(wf_context *c, window *w, const int64_t *input, const int64_t *filter) {
    int rank = w->spatial + 2;
    int64_t per_group = filter[rank - 2];
    w->in_channels = input[rank - 1];
    w->out_channels = filter[rank - 1];
    bool valid;
    if (wf_attr_int(c, "depthwise")) {
        valid = per_group == w->in_channels;
        w->groups = larger(1, w->in_channels);
        valid = valid && !__builtin_mul_overflow(per_group, filter[rank - 1], &w->out_channels);
    } else {
        w->groups = per_group ? w->in_channels / per_group : 1;
        valid = w->groups && w->groups * per_group == w->in_channels &&
                w->out_channels % w->groups == 0;
    }
    WF_REQUIRE(c, valid, "The channels of an input of shape %s do not fit a filter of shape %s.",
               wf_dims_text(rank, input).text, wf_dims_text(rank, filter).text);
    return WF_OK;
}

int read_window(wf_context *c, window *w, int input_rank, const int64_t *input, int filter_rank,
                const int64_t *filter) {
    w->spatial = wf_attr_int(c, "spatial");
    int rank = w->spatial + 2;
    WF_REQUIRE(c, input_rank == rank && filter_rank == rank,
               "The input and the filter must have rank %d, but their shapes are %s and %s.", rank,
               wf_dims_text(input_rank, input).text, wf_dims_text(filter_rank, filter).text);
    const char *padding = wf_attr_text(c, "padding");
    const int64_t *strides = NULL, *dilations = NULL, *paddings = NULL;
    WF_TRY(read_steps(c, "strides", rank, &strides));
    WF_TRY(read_steps(c, "dilations", rank, &dilations));
    WF_TRY(read_paddings(c, rank, !strcmp(padding, "EXPLICIT"), &paddings));
    WF_TRY(read_channels(c, w, input, filter));
    w->images = w->output_dims[0] = input[0];
    w->output_dims[rank - 1] = w->out_channels;
    for (int i = 0; i < w->spatial; i++) {
        window_axis *axis = &w->axes[i];
        *axis = (window_axis){input[i + 1], filter[i], 0, strides[i], dilations[i]};
        axis->before = paddings[2 * i];
        WF_REQUIRE(c, axis->filter > 0 && axis->filter < MAX_STEP && axis->input < MAX_STEP << 9,
                   "Cannot slide a filter of shape %s over an input of shape %s.",
                   wf_dims_text(rank, filter).text, wf_dims_text(rank, input).text);
        int64_t span = (axis->filter - 1) * axis->dilation + 1;
        if (!strcmp(padding, "SAME")) {
            axis->output = divide_up(axis->input, axis->stride);
            axis->before = larger(0, (axis->output - 1) * axis->stride + span - axis->input) / 2;
        } else {
            int64_t room = axis->before + axis->input + paddings[2 * i + 1] - span + axis->stride;
            WF_REQUIRE(c, room >= 0, "A filter of shape %s is too large for an input of shape %s. "
                       "Pad the input, or use padding='SAME'.", wf_dims_text(rank, filter).text,
                       wf_dims_text(rank, input).text);
            axis->output = room / axis->stride;
        }
        w->output_dims[i + 1] = axis->output;
    }
    return WF_OK;
}

static int64_t full_size(const padded *p, int axis) {
    return p->before[axis] + p->sizes[axis] + p->after[axis];
}

int plan_padding(wf_context *c, padded *p) {
    int64_t bytes = p->pixel_bytes;
    bool has_border = false, overflows = false;
    for (int axis = p->spatial - 1; axis >= 0; axis--) {
        p->strides[axis] = bytes;
        has_border |= p->before[axis] || p->after[axis];
        overflows |= __builtin_mul_overflow(bytes, full_size(p, axis), &bytes);
    }
    p->image_stride = bytes;
    if (overflows || __builtin_mul_overflow(bytes, p->images, &bytes) || bytes >> 56)
        return wf_fail(c, WF_RESOURCE_EXHAUSTED, "The padded input would not fit in memory.");
    p->scratch = has_border ? round_up(bytes, 64) : 0;
    return WF_OK;
}

typedef struct padding_job {
    const padded *layout;
    const char *from;
    char *to;
} padding_job;

/* A line is the pixels along the last spatial axis. */
static void pad_lines(void *argument, int64_t begin, int64_t end, int worker) {
    const padding_job *job = argument;
    const padded *p = job->layout;
    const int last = p->spatial - 1;
    const int64_t left = p->before[last] * p->pixel_bytes, right = p->after[last] * p->pixel_bytes;
    const int64_t middle = p->sizes[last] * p->pixel_bytes, whole = left + middle + right;
    for (int64_t line = begin; line < end; line++) {
        int64_t rest = line, offset = 0, stride = middle;
        bool is_inside = true;
        for (int axis = last - 1; axis >= 0; axis--) {
            int64_t position = rest % full_size(p, axis) - p->before[axis];
            rest /= full_size(p, axis);
            is_inside &= position >= 0 && position < p->sizes[axis];
            offset += position * stride;
            stride *= p->sizes[axis];
        }
        char *to = job->to + line * whole;
        memset(to, 0, is_inside ? left : whole);
        if (!is_inside) continue;
        memcpy(to + left, job->from + rest * stride + offset, middle);
        memset(to + left + middle, 0, right);
    }
}

const char *pad_images(wf_context *c, const padded *p, const char *data, char *scratch) {
    if (!p->scratch) return data;
    int64_t line = full_size(p, p->spatial - 1) * p->pixel_bytes;
    padding_job job = {p, data, scratch};
    wf_parallel_for(c, p->images * p->image_stride / line, 15 + line / 20.0, pad_lines, &job);
    return scratch;
}
