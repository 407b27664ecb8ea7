/* Convolutions with channels last, and their two gradients, each as a `product` whose left
 * factor is the windows of a padded image, read where they lie. Groups are a batch of products. */
#include "depthwise.h"
#include "product.h"
#include "window.h"
#include "winograd.h"

/* A product, and where in the whole tensors its operands start. */
typedef struct phase {
    product product;
    int64_t a, b, c;
} phase;

typedef struct convolution_state {
    padded images; /* the left factor */
    int a_input, b_input;
    bool has_bias;
    batch_axis groups;
    winograd shortcut; /* tried first, if it has been planned */
    int64_t phase_count;
    phase phases[];
} convolution_state;

static int run_directly(wf_context *c) {
    const convolution_state *s = c->state;
    int64_t most = 64;
    for (int64_t i = 0; i < s->phase_count; i++)
        most = larger(most, product_scratch(c, &s->phases[i].product));
    char *scratch = wf_scratch(c, s->images.scratch + most);
    if (!scratch) return WF_RESOURCE_EXHAUSTED;
    const char *a = pad_images(c, &s->images, c->inputs[s->a_input]->data, scratch);
    const char *b = c->inputs[s->b_input]->data, *bias = s->has_bias ? c->inputs[2]->data : NULL;
    char *result = c->outputs[0]->data;
    for (const phase *part = s->phases; part < s->phases + s->phase_count; part++) {
        operands at = {a + part->a, b + part->b, bias, result + part->c};
        run_product(c, &part->product, at, scratch + s->images.scratch);
    }
    return WF_OK;
}

static int run_shortcut(wf_context *c) {
    const convolution_state *s = c->state;
    char *scratch = wf_scratch(c, winograd_scratch(c, &s->shortcut));
    if (!scratch) return WF_RESOURCE_EXHAUSTED;
    operands at = {c->inputs[s->a_input]->data, c->inputs[s->b_input]->data,
                   s->has_bias ? c->inputs[2]->data : NULL, c->outputs[0]->data};
    return run_winograd(c, &s->shortcut, at, scratch) ? WF_OK : run_directly(c);
}

static int run_narrow(wf_context *c) {
    run_depthwise(c, c->state, (operands){c->inputs[0]->data, c->inputs[1]->data,
                                          c->input_count > 2 ? c->inputs[2]->data : NULL,
                                          c->outputs[0]->data});
    return WF_OK;
}

static int run_narrow_backwards(wf_context *c) {
    char *filter = wf_scratch(c, wf_bytes(c->inputs[1]));
    if (!filter) return WF_RESOURCE_EXHAUSTED;
    turn_filter(c->state, c->inputs[1]->data, filter);
    run_depthwise(c, c->state, (operands){c->inputs[2]->data, filter, NULL, c->outputs[0]->data});
    return WF_OK;
}

static int run_zeros(wf_context *c) {
    if (c->outputs[0]->count) memset(c->outputs[0]->data, 0, wf_bytes(c->outputs[0]));
    return WF_OK;
}

/* ---- What the three share ---- */

static bool is_empty(int rank, const int64_t *dims) {
    for (int axis = 0; axis < rank; axis++)
        if (!dims[axis]) return true;
    return false;
}

static int choose_zeros(wf_context *c) {
    wf_choose(c, run_zeros);
    return WF_OK;
}

static convolution_state *new_state(wf_context *c, int64_t phases, int a_input, int b_input) {
    if (phases > 1 << 20) {
        wf_fail(c, WF_RESOURCE_EXHAUSTED, "The strides are too large to plan for.");
        return NULL;
    }
    convolution_state *s = wf_allocate_state(c, sizeof *s + phases * sizeof(phase));
    if (s) s->phase_count = phases, s->a_input = a_input, s->b_input = b_input;
    return s;
}

/* Finish a product whose grids are known. `columns` counts those of one group. */
static int plan_groups(wf_context *c, convolution_state *s, const window *w, product *p,
                       int64_t columns, const char *invariant_b) {
    p->loops = pick_loops(c);
    p->columns = columns;
    if (w->groups > 1 && w->groups == w->in_channels && w->groups == w->out_channels) {
        p->method = BY_CHANNELS;
        p->columns = w->groups;
        p->b_column = p->loops->item;
    } else if (w->groups > 1) {
        p->batch_axes = &s->groups;
        p->batch_rank = 1;
    }
    return plan_product(c, p, invariant_b);
}

/* Pad the input, and list the corners of its windows and the taps within one. */
static int plan_windows(wf_context *c, const window *w, padded *x, grid *corners, grid *taps) {
    int64_t item = pick_loops(c)->item;
    *x = (padded){w->spatial, w->images, w->in_channels * item};
    for (int i = 0; i < w->spatial; i++) {
        const window_axis *axis = &w->axes[i];
        int64_t reach = (axis->output - 1) * axis->stride + (axis->filter - 1) * axis->dilation + 1;
        x->sizes[i] = axis->input;
        x->before[i] = axis->before;
        x->after[i] = larger(0, reach - axis->before - axis->input);
    }
    WF_TRY(plan_padding(c, x));
    grid_add(corners, w->images, x->image_stride);
    for (int i = 0; i < w->spatial; i++) {
        grid_add(corners, w->axes[i].output, w->axes[i].stride * x->strides[i]);
        grid_add(taps, w->axes[i].filter, w->axes[i].dilation * x->strides[i]);
    }
    grid_add(taps, w->in_channels / w->groups, item);
    return WF_OK;
}

/* Plan the product of the windows, or of their transpose, with rows of output channels. */
static int plan_window_product(wf_context *c, const window *w, convolution_state *s,
                               bool is_transposed, const char *invariant_b) {
    product *p = &s->phases[0].product;
    int64_t item = pick_loops(c)->item, columns = w->out_channels / w->groups;
    WF_TRY(plan_windows(c, w, &s->images, is_transposed ? &p->a_depths : &p->a_rows,
                        is_transposed ? &p->a_rows : &p->a_depths));
    p->b_depths = grid_of(grid_count(&p->a_depths), w->out_channels * item);
    p->c_rows = grid_of(grid_count(&p->a_rows), w->out_channels * item);
    p->b_column = item;
    s->groups = (batch_axis){w->groups, w->in_channels / w->groups * item, columns * item,
                             columns * item, columns * item};
    WF_TRY(plan_groups(c, s, w, p, columns, invariant_b));
    wf_set_cost(c, p->nanoseconds);
    return WF_OK;
}

/* Use Winograd's method where it pays. The input's gradient is a convolution of dy by the filter
 * turned half round, with its channels swapped. The filter, if invariant, is packed only once:
 * what is left in `*filter` is for the direct method. */
static int plan_shortcut(wf_context *c, const window *w, convolution_state *s, bool is_backward,
                         const char **filter) {
    *filter = wf_invariant(c, 1);
    if (w->spatial != 2 || w->groups != 1) return WF_OK;
    const window_axis *y = &w->axes[0], *x = &w->axes[1];
    for (const window_axis *axis = y; axis <= x; axis++)
        if (axis->filter != 3 || axis->stride != 1 || axis->dilation != 1) return WF_OK;
    int64_t item = pick_loops(c)->item, row = w->out_channels * item, tap = w->in_channels * row;
    if (is_backward)
        s->shortcut = (winograd){pick_loops(c), w->images, y->output, x->output, y->input, x->input,
                                 2 - y->before, 2 - x->before, w->out_channels, w->in_channels,
                                 8 * tap, -tap, item, row};
    else
        s->shortcut = (winograd){pick_loops(c), w->images, y->input, x->input, y->output, x->output,
                                 y->before, x->before, w->in_channels, w->out_channels,
                                 0, tap, row, item, s->phases[0].product.activation};
    if (!winograd_pays(&s->shortcut)) return WF_OK;
    WF_TRY(plan_winograd(c, &s->shortcut, *filter));
    *filter = NULL;
    wf_choose(c, run_shortcut);
    return WF_OK;
}

/* The dims that an input of sizes lists. */
static int read_sizes(wf_context *c, int input, int64_t *dims) {
    const wf_tensor *sizes = c->inputs[input];
    WF_REQUIRE(c, sizes->rank == 1 && sizes->count <= MAX_SPATIAL + 2,
               "The sizes must be a vector with one for each axis, but have shape %s.",
               WF_SHAPE(sizes));
    const void *data = wf_read(c, input);
    for (int axis = 0; axis < sizes->count; axis++) {
        dims[axis] = wf_index(data, sizes->dtype, axis);
        WF_REQUIRE(c, dims[axis] >= 0, "Sizes cannot be negative, but one is %lld.",
                   (long long)dims[axis]);
    }
    return WF_OK;
}

static int check_out_backprop(wf_context *c, const window *w) {
    const wf_tensor *dy = c->inputs[2];
    int rank = w->spatial + 2;
    WF_REQUIRE(c, dy->rank == rank && !memcmp(dy->dims, w->output_dims, rank * sizeof(int64_t)),
               "With these sizes, strides and padding the convolution gives shape %s, but "
               "`out_backprop` has shape %s.", wf_dims_text(rank, w->output_dims).text,
               WF_SHAPE(dy));
    return WF_OK;
}

/* ---- The convolution, and the gradient of its filter ---- */

static int plan_narrow(wf_context *c, const window *w, wf_function run) {
    depthwise *d = wf_allocate_state(c, sizeof *d);
    if (!d) return WF_RESOURCE_EXHAUSTED;
    *d = (depthwise){*w, pick_loops(c), read_activation(c)};
    wf_choose(c, run);
    return plan_depthwise(c, d);
}

static int prepare_forward(wf_context *c) {
    const wf_tensor *x = c->inputs[0], *filter = c->inputs[1];
    window w;
    WF_TRY(read_window(c, &w, x->rank, x->dims, filter->rank, filter->dims));
    bool has_bias = c->input_count > 2;
    WF_REQUIRE(c, !has_bias || (c->inputs[2]->rank == 1 && c->inputs[2]->count == w.out_channels),
               "The bias must have shape [%lld], but has shape %s.", (long long)w.out_channels,
               WF_SHAPE(c->inputs[2]));
    WF_TRY(wf_resize(c, 0, x->rank, w.output_dims));
    if (is_empty(x->rank, w.output_dims)) return choose_zeros(c);
    if (suits_depthwise(&w, pick_loops(c))) return plan_narrow(c, &w, run_narrow);
    convolution_state *s = new_state(c, 1, 0, 1);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    s->has_bias = has_bias;
    if (has_bias) s->phases[0].product.activation = read_activation(c);
    const char *invariant;
    WF_TRY(plan_shortcut(c, &w, s, false, &invariant));
    return plan_window_product(c, &w, s, false, invariant);
}

static int prepare_filter_gradient(wf_context *c) {
    const wf_tensor *x = c->inputs[0];
    int64_t filter[MAX_SPATIAL + 2];
    window w;
    WF_TRY(read_sizes(c, 1, filter));
    WF_TRY(read_window(c, &w, x->rank, x->dims, c->inputs[1]->count, filter));
    WF_TRY(check_out_backprop(c, &w));
    WF_TRY(wf_resize(c, 0, x->rank, filter));
    if (!x->count || !c->inputs[2]->count) return choose_zeros(c);
    convolution_state *s = new_state(c, 1, 0, 2);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    return plan_window_product(c, &w, s, true, NULL);
}

/* ---- The gradient of the input ----
 *
 * Input position i receives dy[(i + before - tap * dilation) / stride] from each tap for which
 * that division is exact. Which taps these are depends on i modulo the stride, its phase, so each
 * phase is a convolution of dy, without strides, by some of the taps. */

static int64_t phases_along(const window_axis *axis) { return smaller(axis->stride, axis->input); }

static int pad_out_backprop(wf_context *c, const window *w, padded *dy) {
    *dy = (padded){w->spatial, w->images, w->out_channels * pick_loops(c)->item};
    for (int i = 0; i < w->spatial; i++) {
        const window_axis *axis = &w->axes[i];
        dy->sizes[i] = axis->output;
        int64_t lowest = (axis->before - (axis->filter - 1) * axis->dilation) / axis->stride;
        int64_t highest = (axis->before + axis->input - 1) / axis->stride;
        dy->before[i] = larger(0, -lowest);
        dy->after[i] = larger(0, highest + 1 - axis->output);
    }
    return plan_padding(c, dy);
}

static void describe_phase(const window *w, const padded *dy, int64_t item, int64_t index,
                           phase *part) {
    product *p = &part->product;
    int64_t dx_stride = w->in_channels * item;
    int64_t tap_stride = w->in_channels / w->groups * w->out_channels * item;
    for (int i = 0; i < w->spatial; i++)
        dx_stride *= w->axes[i].input, tap_stride *= w->axes[i].filter;
    grid_add(&p->a_rows, w->images, dy->image_stride);
    grid_add(&p->c_rows, w->images, dx_stride);
    for (int i = 0; i < w->spatial; i++) {
        const window_axis *axis = &w->axes[i];
        int64_t stride = axis->stride, start = index % phases_along(axis);
        index /= phases_along(axis);
        dx_stride /= axis->input, tap_stride /= axis->filter;
        int64_t positions = divide_up(axis->input - start, stride);
        grid_add(&p->a_rows, positions, dy->strides[i]);
        grid_add(&p->c_rows, positions, stride * dx_stride);
        part->c += start * dx_stride;

        int64_t first = 0, origin = start + axis->before;
        while (first < axis->filter && (origin - first * axis->dilation) % stride) first++;
        int64_t period = stride / common_divisor(stride, axis->dilation);
        int64_t taps = divide_up(axis->filter - first, period);
        grid_add(&p->a_depths, taps, -(period * axis->dilation / stride) * dy->strides[i]);
        grid_add(&p->b_depths, taps, period * tap_stride);
        if (!taps) continue;
        part->a += ((origin - first * axis->dilation) / stride + dy->before[i]) * dy->strides[i];
        part->b += first * tap_stride;
    }
    grid_add(&p->a_depths, w->out_channels / w->groups, item);
    grid_add(&p->b_depths, w->out_channels / w->groups, item);
    p->b_column = w->out_channels * item;
}

static int prepare_input_gradient(wf_context *c) {
    const wf_tensor *filter = c->inputs[1], *dy = c->inputs[2];
    int64_t dims[MAX_SPATIAL + 2], item = wf_item_size(dy->dtype);
    int rank = c->inputs[0]->count;
    window w;
    WF_TRY(read_sizes(c, 0, dims));
    if (rank == 2 && filter->rank == 4 && dy->rank == 4) { /* Only the height and the width. */
        dims[3] = filter->dims[2], dims[2] = dims[1], dims[1] = dims[0], dims[0] = dy->dims[0];
        rank = 4;
    }
    WF_TRY(read_window(c, &w, rank, dims, filter->rank, filter->dims));
    WF_TRY(check_out_backprop(c, &w));
    WF_TRY(wf_resize(c, 0, rank, dims));
    if (is_empty(rank, dims) || !dy->count) return choose_zeros(c);

    window backwards;
    if (suits_depthwise_backwards(&w, pick_loops(c), &backwards))
        return plan_narrow(c, &backwards, run_narrow_backwards);
    int64_t phases = 1, columns = w.in_channels / w.groups;
    int64_t group_bytes = w.out_channels / w.groups * item;
    for (int i = 0; i < w.spatial; i++) phases *= phases_along(&w.axes[i]);
    convolution_state *s = new_state(c, phases, 2, 1);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    WF_TRY(pad_out_backprop(c, &w, &s->images));
    s->groups = (batch_axis){w.groups, group_bytes, group_bytes, 0, columns * item};
    const char *invariant;
    WF_TRY(plan_shortcut(c, &w, s, true, &invariant));
    double nanoseconds = 0;
    for (int64_t index = 0; index < phases; index++) {
        phase *part = &s->phases[index];
        describe_phase(&w, &s->images, item, index, part);
        const char *taps = invariant ? invariant + part->b : NULL;
        WF_TRY(plan_groups(c, s, &w, &part->product, columns, taps));
        nanoseconds += part->product.nanoseconds;
    }
    wf_set_cost(c, nanoseconds);
    return WF_OK;
}

const wf_kernel convolve = WF_KERNEL(prepare_forward, run_directly);
const wf_kernel input_gradient = WF_KERNEL(prepare_input_gradient, run_directly);
const wf_kernel filter_gradient = WF_KERNEL(prepare_filter_gradient, run_directly);
