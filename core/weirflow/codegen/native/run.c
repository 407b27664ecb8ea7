/* Runs a prepared tile program. */
#include <stdatomic.h>
#include <string.h>

#include "tiles.h"

/* Write `bytes` of copies of one item, and up to 31 bytes more. */
static inline void repeat(char *out, const char *item, int size, int64_t bytes) {
    uint64_t word = size == 4   ? *(const uint32_t *)item * 0x0000000100000001u
                    : size == 8 ? *(const uint64_t *)item
                    : size == 2 ? *(const uint16_t *)item * 0x0001000100010001u
                                : *(const uint8_t *)item * 0x0101010101010101u;
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    for (char *end = out + bytes; out < end; out += 32)
        ((pair *)out)[0] = ((pair *)out)[1] = (pair){word, word};
}

/* Lay out `rows` of an input along `axis`, with all later axes, as the outputs are laid out. */
static void gather(const tiling *t, const operand *x, int axis, int64_t rows, char *out,
                   const char *in) {
    const int size = x->item_size;
    const int64_t stride = x->strides[axis], row_bytes = t->spans[axis] * size;
    if (axis == t->rank - 1) {
        if (stride) memcpy(out, in, (size_t)(rows * size));
        else repeat(out, in, size, rows * size);
    } else if (stride == 0) {
        gather(t, x, axis + 1, t->dims[axis + 1], out, in);
        for (int64_t done = row_bytes, all = rows * row_bytes; done < all; done *= 2)
            memcpy(out + done, out, (size_t)(done < all - done ? done : all - done));
    } else if (axis == t->rank - 2 && x->strides[axis + 1] == 0) {
        for (int64_t row = 0; row < rows; row++)
            repeat(out + row * row_bytes, in + row * stride, size, row_bytes);
    } else {
        for (int64_t row = 0; row < rows; row++)
            gather(t, x, axis + 1, t->dims[axis + 1], out + row * row_bytes, in + row * stride);
    }
}

static inline int slot_count(const tiling *t) {
    return t->input_count + t->output_count + t->constant_count + t->buffer_count;
}

/* Point the slots of constants and buffers at their memory. Returns the rest of `space`. */
static inline char *place(const tiling *t, char **slots, char *space) {
    slots += t->input_count + t->output_count;
    for (int i = 0; i < t->constant_count; i++) *slots++ = (char *)&t->constants[i];
    for (int i = 0; i < t->buffer_count; i++, space += t->buffer_bytes) *slots++ = space;
    return space;
}

/* Returns the message of a check that failed, or NULL. */
static inline const char *run_steps(const tiling *t, char *const *slots, int64_t count) {
    for (const step *s = t->steps, *end = s + t->step_count; s < end; s++) {
        const int64_t n = s->is_single ? 1 : count;
        if (s->loop) s->loop(n, slots[s->out], slots[s->in[0]], slots[s->in[1]], slots[s->in[2]]);
        else if (memchr(slots[s->in[0]], 0, (size_t)n)) return s->message;
    }
    return NULL;
}

/* Machine code takes all that it can, and the steps take the rest. Both give the same bits. */
static inline const char *run_tile(const tiling *t, const wf_tensor *const *outputs,
                                   char *const *slots, int64_t count) {
    compiled_loop *compiled = t->shortcut ? *t->shortcut : NULL;
    if (!compiled) return run_steps(t, slots, count);
    const int64_t done = compiled(slots, count, t->singles);
    if (done == count) return NULL;
    char *rest[slot_count(t)];
    memcpy(rest, slots, sizeof rest);
    for (int i = 0; i < t->input_count; i++)
        if (t->inputs[i].access != ONE_VALUE) rest[i] += done * t->inputs[i].item_size;
    for (int i = 0; i < t->output_count; i++)
        rest[t->input_count + i] += done * wf_item_size(outputs[i]->dtype);
    return run_steps(t, rest, count - done);
}

typedef struct job {
    const tiling *tiling;
    const wf_tensor *const *inputs, *const *outputs;
    _Atomic(const char *) failure;
} job;

static void run_range(void *argument, int64_t begin, int64_t end, int worker) {
    (void)worker;
    job *work = argument;
    const tiling *t = work->tiling;
    char *slots[slot_count(t)];
    _Alignas(64) char space[(t->buffer_count + t->gathered_count) * t->buffer_bytes + 1];
    char *free_space = place(t, slots, space);
    /* What each gathered input's buffer holds. A bias is gathered once for all tiles. */
    struct { const char *source; int64_t rows; } held[t->input_count];
    for (int i = 0; i < t->input_count; i++) {
        held[i].source = NULL;
        held[i].rows = 0;
        if (t->inputs[i].access != GATHERED) continue;
        slots[i] = free_space;
        free_space += t->buffer_bytes;
    }

    const int split = t->split;
    int64_t index[WF_MAX_RANK]; /* of the tile's first element, up to the split */
    for (int axis = 0; axis <= split; axis++) index[axis] = 0;
    if (begin) {
        index[split] = begin % t->tiles_per_line * t->rows;
        int64_t line = begin / t->tiles_per_line;
        for (int axis = split - 1; axis >= 0; line /= t->dims[axis--])
            index[axis] = line % t->dims[axis];
    }
    int64_t position = 0;
    for (int axis = 0; axis <= split; axis++) position += index[axis] * t->spans[axis];

    for (int64_t tile = begin; tile < end; tile++) {
        const int64_t left = t->dims[split] - index[split], rows = left < t->rows ? left : t->rows;
        for (int i = 0; i < t->input_count; i++) {
            const operand *x = &t->inputs[i];
            char *source = work->inputs[i]->data;
            for (int axis = 0; axis <= split; axis++) source += index[axis] * x->strides[axis];
            if (x->access != GATHERED) {
                slots[i] = source;
            } else if (source != held[i].source || rows > held[i].rows) {
                gather(t, x, split, rows, slots[i], source);
                held[i].source = source;
                held[i].rows = rows;
            }
        }
        for (int i = 0; i < t->output_count; i++) {
            const wf_tensor *y = work->outputs[i];
            slots[t->input_count + i] = (char *)y->data + position * wf_item_size(y->dtype);
        }
        const char *failure = run_tile(t, work->outputs, slots, rows * t->spans[split]);
        if (failure) {
            atomic_store(&work->failure, failure);
            return;
        }
        position += rows * t->spans[split];
        index[split] += rows;
        for (int axis = split; axis > 0 && index[axis] == t->dims[axis]; index[--axis]++)
            index[axis] = 0;
    }
}

static int report(wf_context *c, const char *failure) {
    return failure ? wf_fail(c, WF_INVALID_ARGUMENT, "%s", failure) : WF_OK;
}

int tiles_run(wf_context *c) {
    const tiling *t = c->state;
    job work = {t, c->inputs, c->outputs, NULL};
    if (t->tile_count == 1) run_range(&work, 0, 1, 0);
    else wf_parallel_for(c, t->tile_count, t->tile_nanoseconds, run_range, &work);
    return report(c, work.failure);
}

int tiles_run_one_tile(wf_context *c) {
    const tiling *t = c->state;
    char *slots[slot_count(t)];
    _Alignas(64) char space[t->buffer_count * t->buffer_bytes + 1];
    for (int i = 0; i < t->input_count; i++) slots[i] = c->inputs[i]->data;
    for (int i = 0; i < t->output_count; i++) slots[t->input_count + i] = c->outputs[i]->data;
    place(t, slots, space);
    return report(c, run_tile(t, c->outputs, slots, t->count));
}

static inline const void *input_or_constant(const wf_context *c, const tiling *t, int slot) {
    if (slot < t->input_count) return c->inputs[slot]->data;
    return &t->constants[slot - t->input_count - 1];
}

int tiles_run_one_step(wf_context *c) {
    const tiling *t = c->state;
    const step *s = t->steps;
    s->loop(t->count, c->outputs[0]->data, input_or_constant(c, t, s->in[0]),
            input_or_constant(c, t, s->in[1]), input_or_constant(c, t, s->in[2]));
    return WF_OK;
}

int tiles_run_on_inputs(wf_context *c) {
    const tiling *t = c->state;
    const step *s = t->steps;
    s->loop(t->count, c->outputs[0]->data, c->inputs[s->in[0]]->data, c->inputs[s->in[1]]->data,
            c->inputs[s->in[2]]->data);
    return WF_OK;
}
