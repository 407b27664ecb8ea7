#include "depthwise.h"

static int64_t count_taps(const window *w) { return w->axes[0].filter * w->axes[1].filter; }

bool suits_depthwise(const window *w, const loops *loops) {
    if (w->spatial != 2 || w->groups == 1 || count_taps(w) > MAX_TAPS) return false;
    int64_t inputs = w->in_channels / w->groups, outputs = w->out_channels / w->groups;
    return loops->lanes % outputs == 0 && inputs && inputs <= outputs &&
           (inputs == 1 || 4 * outputs <= loops->lanes);
}

bool suits_depthwise_backwards(const window *w, const loops *loops, window *backwards) {
    *backwards = *w;
    backwards->in_channels = w->out_channels, backwards->out_channels = w->in_channels;
    for (window_axis *axis = backwards->axes; axis < backwards->axes + w->spatial; axis++) {
        if (axis->stride != 1) return false;
        *axis = (window_axis){axis->output, axis->filter, axis->input, 1, axis->dilation,
                              (axis->filter - 1) * axis->dilation - axis->before};
    }
    return suits_depthwise(backwards, loops);
}

void turn_filter(const depthwise *backwards, const char *filter, char *to) {
    const window *w = &backwards->window;
    const int64_t item = backwards->loops->item, taps = count_taps(w);
    const int64_t inputs = w->in_channels / w->groups, outputs = w->out_channels / w->groups;
    const int64_t row = w->in_channels * item;
    for (int64_t tap = taps - 1; tap >= 0; tap--) {
        const char *from = filter + tap * outputs * row;
        if (outputs == 1) to = (char *)memcpy(to, from, row) + row;
        for (int64_t i = 0; outputs > 1 && i < inputs; i++)
            for (int64_t group = 0; group < w->groups; group++)
                for (int64_t j = 0; j < outputs; j++, to += item) {
                    const char *element = from + j * row + (group * inputs + i) * item;
                    item == 4 ? memcpy(to, element, 4) : memcpy(to, element, 8);
                }
    }
}

static double line_nanoseconds(const depthwise *d) {
    const window *w = &d->window;
    double vectors = divide_up(w->out_channels, d->loops->lanes);
    double depth = count_taps(w) * w->in_channels / w->groups;
    return w->axes[1].output * (3 + vectors * (1 + 0.4 * depth));
}

int plan_depthwise(wf_context *c, depthwise *d) {
    wf_set_cost(c, line_nanoseconds(d) * d->window.images * d->window.axes[0].output);
    d->zeros = wf_allocate_state(c, d->window.in_channels * d->loops->item);
    return d->zeros ? WF_OK : WF_RESOURCE_EXHAUSTED;
}

typedef struct job {
    const depthwise *plan;
    operands at;
} job;

/* Which input a tap meets at a position of the output; -1 for padding. */
static int64_t input_of(const window_axis *axis, int64_t position, int64_t tap) {
    int64_t input = position * axis->stride + tap * axis->dilation - axis->before;
    return input >= 0 && input < axis->input ? input : -1;
}

/* How many positions, from this one on, have the same taps in the padding. */
static int64_t count_alike(const window_axis *axis, int64_t position) {
    int64_t last = input_of(axis, position, axis->filter - 1);
    if (input_of(axis, position, 0) < 0 || last < 0) return 1;
    return smaller(axis->output - position, (axis->input - 1 - last) / axis->stride + 1);
}

static void convolve_lines(void *argument, int64_t begin, int64_t end, int worker) {
    const job *all = argument;
    const depthwise *d = all->plan;
    const window *w = &d->window;
    const window_axis *down = &w->axes[0], *across = &w->axes[1];
    const int64_t pixel = w->in_channels * d->loops->item;
    tap taps[MAX_TAPS];
    stretch piece = {all->at, taps, count_taps(w), w->in_channels, w->out_channels, w->groups,
                     d->activation};
    for (int64_t line = begin; line < end; line++) {
        const int64_t top = line / down->output * down->input, y = line % down->output;
        for (int64_t x = 0; x < across->output; x += piece.pixels) {
            tap *next = taps;
            for (int64_t i = 0; i < down->filter; i++)
                for (int64_t j = 0, row = input_of(down, y, i); j < across->filter; j++) {
                    int64_t column = input_of(across, x, j);
                    int64_t offset = ((top + row) * across->input + column) * pixel;
                    *next++ = row < 0 || column < 0
                                  ? (tap){d->zeros, 0}
                                  : (tap){all->at.a + offset, across->stride * pixel};
                }
            piece.pixels = count_alike(across, x);
            piece.at.c = all->at.c + (line * across->output + x) * w->out_channels * d->loops->item;
            d->loops->slide(&piece);
        }
    }
}

void run_depthwise(wf_context *c, const depthwise *d, operands at) {
    wf_parallel_for(c, d->window.images * d->window.axes[0].output, line_nanoseconds(d),
                    convolve_lines, &(job){d, at});
}
