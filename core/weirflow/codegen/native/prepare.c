/* Fits a tile program to the shapes of its inputs. */
#include <string.h>

#include "tiles.h"

#define CACHE_BYTES 16384 /* for all the buffers of a tile */
#define MIN_TILE 64
#define MAX_TILE 2048
#define LONG_ROW 256          /* a row this long is worth a tile of its own */
#define ONE_TILE_NANOSECONDS 1500 /* too little work to share between threads */

/* As program.py writes it: this header, the constants (8 bytes each), for each input the output
 * that may overwrite it or -1, the instructions, and the messages. */
typedef struct header {
    int32_t inputs, outputs, constants, registers, instructions, widest_item, broadcasts, bytes;
} header;

typedef struct instruction {
    int32_t loop; /* -1 for a check, whose `out` is the offset of its message */
    int32_t out, in[3];
} instruction;

static int broadcast(wf_context *c, int allowed, int *rank, int64_t *dims) {
    *rank = 0;
    for (int i = 0; i < c->input_count; i++)
        if (c->inputs[i]->rank > *rank) *rank = c->inputs[i]->rank;
    for (int axis = 0; axis < *rank; axis++) dims[axis] = 1;
    for (int i = 0; i < c->input_count; i++) {
        const wf_tensor *x = c->inputs[i], *first = c->inputs[0];
        int same = x->rank == first->rank;
        for (int axis = 0; axis < x->rank; axis++) {
            int64_t size = x->dims[axis], *merged = &dims[axis + *rank - x->rank];
            same = same && size == first->dims[axis];
            if (*merged == 1) *merged = size;
            if (size == 1 || size == *merged || !allowed) continue;
            int from_end = x->rank - axis;
            const wf_tensor *const *other = c->inputs;
            while ((*other)->rank < from_end || (*other)->dims[(*other)->rank - from_end] == 1)
                other++;
            return wf_fail(c, WF_INVALID_ARGUMENT, "Shapes %s and %s do not broadcast.",
                           WF_SHAPE(*other), WF_SHAPE(x));
        }
        WF_REQUIRE(c, allowed || same, "Shapes %s and %s are incompatible: they must be equal.",
                   WF_SHAPE(first), WF_SHAPE(x));
    }
    return WF_OK;
}

static int varies(const wf_tensor *x, int axis, int rank) {
    return axis >= rank - x->rank && x->dims[axis - rank + x->rank] != 1;
}

/* Drop axes of size 1, and merge neighbours that each input has both or neither of. */
static void collapse(wf_context *c, tiling *t, operand *inputs, int rank, const int64_t *dims) {
    int sources[WF_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] == 1) continue;
        int joins = t->rank > 0;
        for (int i = 0; joins && i < c->input_count; i++)
            joins = varies(c->inputs[i], axis, rank) ==
                    varies(c->inputs[i], sources[t->rank - 1], rank);
        if (joins) {
            t->dims[t->rank - 1] *= dims[axis];
        } else {
            sources[t->rank] = axis;
            t->dims[t->rank++] = dims[axis];
        }
    }
    for (int i = 0; i < c->input_count; i++) {
        int64_t stride = inputs[i].item_size = (int32_t)wf_item_size(c->inputs[i]->dtype);
        inputs[i].strides[0] = t->rank ? 0 : stride;
        for (int axis = t->rank - 1; axis >= 0; axis--) {
            if (!varies(c->inputs[i], sources[axis], rank)) continue;
            inputs[i].strides[axis] = stride;
            stride *= t->dims[axis];
        }
    }
    if (t->rank == 0) t->dims[t->rank++] = 1;
    t->spans[t->rank - 1] = 1;
    for (int axis = t->rank - 1; axis > 0; axis--)
        t->spans[axis - 1] = t->spans[axis] * t->dims[axis];
}

/* Choose the split and the rows of a tile, and with them how each input is reached. */
static void cut(tiling *t, operand *inputs, const header *program) {
    int64_t tile = CACHE_BYTES / ((program->registers + 1) * program->widest_item);
    tile = tile < MIN_TILE ? MIN_TILE : tile > MAX_TILE ? MAX_TILE : tile / MIN_TILE * MIN_TILE;
    t->split = t->rank - 1;
    if (t->dims[t->split] < LONG_ROW)
        while (t->split > 0 && t->spans[t->split - 1] <= tile) t->split--;
    t->rows = tile / t->spans[t->split];
    if (t->rows > 16) t->rows -= t->rows % 16; /* whole vectors, whatever a row's length */
    if (t->rows > t->dims[t->split]) t->rows = t->dims[t->split];
    t->tiles_per_line = (t->dims[t->split] + t->rows - 1) / t->rows;
    t->tile_count = t->tiles_per_line * (t->count / (t->dims[t->split] * t->spans[t->split]));
    t->buffer_bytes = (t->rows * t->spans[t->split] * program->widest_item + 63) / 64 * 64 + SLACK;
    for (operand *x = inputs; x < inputs + t->input_count; x++) {
        int present = 0;
        for (int axis = t->split; axis < t->rank; axis++) present += x->strides[axis] != 0;
        x->access = present == t->rank - t->split ? IN_PLACE : present ? GATHERED : ONE_VALUE;
        t->gathered_count += x->access == GATHERED;
    }
}

/* The step that spreads one value over a tile. The table starts with the loops that copy. */
static step spread(const loop_family *table, int size, int out, int in) {
    while (table->result_size != size) table++;
    return (step){table->variants[1], NULL, out, {in, in, in}, 0};
}

/* Pick a loop for each instruction. Returns the time that an element takes. */
static double choose_steps(tiling *t, step *steps, const header *program, const instruction *code,
                           const loop_family *table) {
    const int first_constant = t->input_count + t->output_count;
    const int first_register = first_constant + t->constant_count;
    const int first_spare = first_register + program->registers;
    char is_single[first_spare];
    for (int slot = 0; slot < first_spare; slot++)
        is_single[slot] = slot < t->input_count ? t->inputs[slot].access == ONE_VALUE
                                                : slot >= first_constant && t->count > 1;
    step *next = steps;
    int spares = 0;
    double nanoseconds = 0, spared = 0;
    for (const instruction *now = code; now < code + program->instructions; now++) {
        step made = {NULL, NULL, now->out, {now->in[0], now->in[1], now->in[2]}, 0};
        if (now->loop < 0) {
            made.message = (const char *)program + now->out;
            made.is_single = is_single[now->in[0]];
            *next++ = made;
            continue;
        }
        const loop_family *family = &table[now->loop];
        int mask = 0, arity = 0;
        for (; arity < 3 && family->operand_sizes[arity]; arity++)
            mask |= is_single[now->in[arity]] << arity;
        const int is_output = now->out < first_constant;
        made.is_single = mask == (1 << arity) - 1 && !(is_output && family->variants[mask]);
        if (made.is_single) mask = 0;
        for (int i = 0, used = 0; !family->variants[mask]; i++) {
            if (!(mask >> i & 1)) continue;
            made.in[i] = first_spare + used++;
            *next++ = spread(table, family->operand_sizes[i], made.in[i], now->in[i]);
            mask &= ~(1 << i);
            if (used > spares) spares = used;
        }
        made.loop = family->variants[mask];
        is_single[now->out] = made.is_single && !is_output;
        if (made.is_single && is_output) {
            made.out = first_spare;
            *next++ = made;
            made = spread(table, family->result_size, now->out, first_spare);
            if (!spares) spares = 1;
        }
        *next++ = made;
        *(made.is_single ? &spared : &nanoseconds) += family->nanoseconds;
    }
    /* Machine code would repeat, for each element, the steps on single values. */
    if (2 * spared > nanoseconds || t->rows * t->spans[t->split] < LEAST_COMPILED)
        t->shortcut = NULL;
    t->step_count = (int32_t)(next - steps);
    t->buffer_count = program->registers + spares;
    return nanoseconds + 0.1 * t->gathered_count;
}

static wf_function choose_run(const tiling *t, double nanoseconds) {
    if (t->rank > 1) return tiles_run;
    if (t->step_count == 1 && t->output_count == 1 && nanoseconds < ONE_TILE_NANOSECONDS)
        return t->constant_count ? tiles_run_one_step : tiles_run_on_inputs;
    return t->tile_count == 1 ? tiles_run_one_tile : tiles_run;
}

int tiles_prepare(wf_context *c) {
    const header *source = (const header *)wf_attr(c, "program")->text;
    int rank;
    int64_t dims[WF_MAX_RANK];
    WF_TRY(broadcast(c, source->broadcasts, &rank, dims));
    for (int i = 0; i < c->output_count; i++) WF_TRY(wf_resize(c, i, rank, dims));
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) count *= dims[axis];
    if (count == 0) {
        wf_choose(c, NULL);
        return WF_OK;
    }

    const size_t most_steps = (size_t)source->instructions * SPARES;
    tiling *t = wf_allocate_state(c, sizeof(tiling) + source->inputs * sizeof(operand) +
                                         most_steps * sizeof(step) + source->bytes);
    if (!t) return WF_RESOURCE_EXHAUSTED;
    operand *inputs = (operand *)(t + 1);
    step *steps = (step *)(inputs + source->inputs);
    const header *program = memcpy(steps + most_steps, source, source->bytes);
    t->count = count;
    t->inputs = inputs;
    t->steps = steps;
    t->constants = (const int64_t *)(program + 1);
    t->input_count = program->inputs;
    t->output_count = program->outputs;
    t->constant_count = program->constants;

    const int32_t *heirs = (const int32_t *)(t->constants + program->constants);
    for (int i = 0; i < c->input_count; i++)
        if (heirs[i] >= 0 && c->inputs[i]->count == count)
            WF_TRY(wf_share(c, heirs[i], WF_MAY_OVERWRITE, i, 0));

    collapse(c, t, inputs, rank, dims);
    cut(t, inputs, program);
    t->shortcut = (const void *)(intptr_t)wf_attr_int(c, "shortcut");
    for (int i = 0; i < c->input_count && i < 64; i++)
        t->singles |= (uint64_t)(inputs[i].access == ONE_VALUE) << i;
    const instruction *code = (const instruction *)(heirs + program->inputs);
    const loop_family *table = *WF_SIMD_PICK(wf_isa(c), loop_table);
    const double nanoseconds = choose_steps(t, steps, program, code, table) * (double)count +
                               3.0 * t->step_count * (double)t->tile_count;
    t->tile_nanoseconds = nanoseconds / (double)t->tile_count;
    wf_set_cost(c, nanoseconds);
    wf_choose(c, choose_run(t, nanoseconds));
    return WF_OK;
}
