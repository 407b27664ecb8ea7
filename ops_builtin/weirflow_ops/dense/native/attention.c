/* Attention: both products and the softmax between them, for one panel of queries at a time.
 *
 * The panel's scores never leave the cache. They are kept transposed, as keys times queries, so
 * the keys are read where they lie and the softmax runs down the lanes. No query's result depends
 * on the others in its panel, and so on the threads.
 */
#include "attention.h"

#define MAX_PANEL 64      /* queries */
#define BLOCK_OF_KEYS 256 /* The values are added up this many at a time. */

/* A copy of a matrix with a row for each key. */
typedef struct panels {
    int64_t columns, step, bytes;
    int vectors;
} panels;

typedef struct attention_state {
    const loops *loops;
    heads h;
    view result;
    int64_t batch;
    double query_scale, key_scale;
    int64_t panel, panel_count;  /* the queries of a panel, and the panels of a batch's member */
    panels key_copy, value_copy; /* Keys are copied if they are scaled, or read many times. */
    scores softmax;              /* but for the addresses */
    const int64_t *key_rows, *key_depths, *score_rows;
    int64_t worker_bytes;
    double panel_nanoseconds;
} attention_state;

/* ---- Running ---- */

/* A worker's scratch memory: a member's values and keys, and then a panel's weights and spares. */
typedef struct workbench {
    const char *values_source, *keys_source; /* of the copies, which may serve the next panel */
    _Alignas(64) char memory[];
} workbench;

typedef struct job {
    const attention_state *state;
    const wf_tensor *const *inputs;
    char *result, *scratch;
} job;

static int64_t row_stride(const attention_state *s, const view *v) {
    return v->strides[s->h.batch_rank];
}

static int64_t column_stride(const attention_state *s, const view *v) {
    return v->strides[s->h.batch_rank + 1];
}

static int64_t member_offset(const attention_state *s, const view *v, int64_t member) {
    int64_t offset = v->offset;
    for (int axis = s->h.batch_rank - 1; axis >= 0; member /= s->h.batch_dims[axis--])
        offset += member % s->h.batch_dims[axis] * v->strides[axis];
    return offset;
}

static const char *matrix_of(const job *all, int operand, int64_t member) {
    const attention_state *s = all->state;
    return (char *)all->inputs[operand]->data + member_offset(s, &s->h.operands[operand], member);
}

/* Make a panel of an operand that has a row for each query. Returns the end of the panel. */
static char *pack_by_query(const job *all, int operand, int64_t member, range queries,
                           int64_t depth, char *to) {
    const attention_state *s = all->state;
    const view *v = &s->h.operands[operand];
    const char *from = matrix_of(all, operand, member) + queries.begin * row_stride(s, v);
    s->loops->pack(&(packing){.from = from, .to = to, .depth = depth,
                              .columns = queries.end - queries.begin,
                              .from_step = column_stride(s, v), .from_column = row_stride(s, v),
                              .vectors = s->softmax.vectors});
    return to + depth * s->softmax.step;
}

/* Copy a member's keys or values into panels, unless `source` says that they are there. */
static const char *pack_by_key(const job *all, int operand, int64_t member, const char **source,
                               char *to) {
    const attention_state *s = all->state;
    const view *v = &s->h.operands[operand];
    const panels *copy = operand == KEYS ? &s->key_copy : &s->value_copy;
    const char *from = matrix_of(all, operand, member);
    if (!copy->bytes) return from;
    if (from == *source) return to;
    *source = from;
    s->loops->pack(&(packing){.from = from, .to = to, .depth = s->h.keys,
                              .columns = copy->columns, .from_step = row_stride(s, v),
                              .from_column = column_stride(s, v),
                              .to_panel = s->h.keys * copy->step, .vectors = copy->vectors});
    if (operand == KEYS && s->key_scale != 1) s->loops->rescale(to, copy->bytes, s->key_scale);
    return to;
}

/* Leaves the weights of these queries at the start of `memory`. */
static void weigh_keys(const job *all, int64_t member, range queries, const char *keys,
                       char *memory) {
    const attention_state *s = all->state;
    scores softmax = s->softmax;
    softmax.at = memory;
    softmax.vectors = divide_up(queries.end - queries.begin, s->loops->lanes);
    char *packed = memory + s->h.keys * softmax.step;
    if (s->query_scale != 1 && softmax.vectors < s->softmax.vectors)
        memset(packed, 0, s->h.depth * softmax.step); /* Stale lanes may be slow subnormals. */
    char *spare = pack_by_query(all, QUERIES, member, queries, s->h.depth, packed);
    if (s->query_scale != 1) s->loops->rescale(packed, spare - packed, s->query_scale);
    s->loops->tiles(&(block){.at = {keys, packed, NULL, memory}, .rows = s->h.keys,
                             .columns = softmax.vectors * s->loops->lanes, .depth = s->h.depth,
                             .a_rows = s->key_rows, .a_depths = s->key_depths,
                             .c_rows = s->score_rows, .b_step = softmax.step,
                             .vectors = softmax.vectors});
    for (int m = 0; m < softmax.mask_count; m++) {
        bool is_panel = softmax.masks[m].is_panel;
        softmax.masks[m].at = is_panel ? spare : matrix_of(all, FIRST_MASK + m, member);
        if (is_panel) spare = pack_by_query(all, FIRST_MASK + m, member, queries, s->h.keys, spare);
    }
    s->loops->normalize(&softmax);
}

static void mix_values(const job *all, int64_t member, range queries, const char *weights,
                       const char *values) {
    const attention_state *s = all->state;
    int64_t a_rows[MAX_PANEL + MAX_TILE_ROWS], c_rows[MAX_PANEL + MAX_TILE_ROWS];
    block piece = {.at = {.a = weights, .c = all->result + member_offset(s, &s->result, member)},
                   .rows = queries.end - queries.begin, .columns = s->h.width, .a_rows = a_rows,
                   .c_rows = c_rows, .addend_mask = -1, .b_step = s->value_copy.step,
                   .b_panel = s->h.keys * s->value_copy.step, .vectors = s->value_copy.vectors};
    for (int64_t i = 0; i < piece.rows + MAX_TILE_ROWS; i++) {
        int64_t row = smaller(i, piece.rows - 1);
        a_rows[i] = row * s->loops->item;
        c_rows[i] = (queries.begin + row) * row_stride(s, &s->result);
    }
    for (int64_t key = 0; key < s->h.keys; key += BLOCK_OF_KEYS) {
        piece.depth = smaller(BLOCK_OF_KEYS, s->h.keys - key);
        piece.a_depths = s->score_rows + key;
        piece.at.b = values + key * piece.b_step;
        s->loops->tiles(&piece);
        piece.at.addend = piece.at.c;
    }
}

static void run_panels(void *argument, int64_t begin, int64_t end, int worker) {
    const job *all = argument;
    const attention_state *s = all->state;
    workbench *bench = (workbench *)(all->scratch + worker * s->worker_bytes);
    char *key_copy = bench->memory + round_up(s->value_copy.bytes, 64);
    char *weights = key_copy + round_up(s->key_copy.bytes, 64);
    for (int64_t index = begin; index < end; index++) {
        int64_t member = index / s->panel_count, first = index % s->panel_count * s->panel;
        range queries = {first, smaller(first + s->panel, s->h.queries)};
        const char *keys = pack_by_key(all, KEYS, member, &bench->keys_source, key_copy);
        weigh_keys(all, member, queries, keys, weights);
        const char *values = pack_by_key(all, VALUES, member, &bench->values_source, bench->memory);
        mix_values(all, member, queries, weights, values);
    }
}

static int run_attention(wf_context *c) {
    const attention_state *s = c->state;
    int threads = wf_threads(c);
    job all = {s, c->inputs, c->outputs[0]->data, wf_scratch(c, threads * s->worker_bytes)};
    if (!all.scratch) return WF_RESOURCE_EXHAUSTED;
    for (int worker = 0; worker < threads; worker++)
        *(workbench *)(all.scratch + worker * s->worker_bytes) = (workbench){0};
    wf_parallel_for(c, s->batch * s->panel_count, s->panel_nanoseconds, run_panels, &all);
    return WF_OK;
}

static int run_without_keys(wf_context *c) {
    memset(c->outputs[0]->data, 0, wf_bytes(c->outputs[0]));
    return WF_OK;
}

/* ---- Planning ---- */

static int lay_out_result(wf_context *c, attention_state *s) {
    const int64_t *perm = wf_attr(c, "perm")->ints;
    const int rank = s->h.batch_rank + 2;
    int64_t dims[WF_MAX_RANK], stride = s->loops->item;
    for (int axis = rank - 1; axis >= 0; stride *= dims[axis--]) {
        int from_end = rank - perm[axis];
        dims[axis] = from_end == 1   ? s->h.width
                     : from_end == 2 ? s->h.queries
                                     : s->h.batch_dims[perm[axis]];
        s->result.strides[perm[axis]] = stride;
    }
    return wf_resize(c, 0, rank, dims);
}

static panels panels_for(const attention_state *s, int64_t columns, int most_vectors) {
    int vectors = smaller(most_vectors, divide_up(columns, s->loops->lanes));
    int64_t step = vectors * s->loops->lanes * s->loops->item;
    return (panels){columns, step, s->h.keys * round_up(columns * s->loops->item, step), vectors};
}

static void plan_panels(wf_context *c, attention_state *s) {
    const int64_t lanes = s->loops->lanes;
    s->panel_count = divide_up(s->h.queries, s->loops->widest * lanes);
    s->panel = round_up(divide_up(s->h.queries, s->panel_count), lanes);
    s->softmax = (scores){.keys = s->h.keys, .step = s->panel * s->loops->item,
                          .vectors = s->panel / lanes, .scale = wf_attr(c, "scales")->floats[2],
                          .clears_nans = wf_attr_int(c, "clears_nans"),
                          .mask_count = c->input_count - FIRST_MASK};
    int64_t rows = s->h.keys + s->h.depth;
    for (int m = 0; m < s->softmax.mask_count; m++) {
        const view *v = &s->h.operands[FIRST_MASK + m];
        bool is_panel = row_stride(s, v) != 0;
        s->softmax.masks[m] = (struct score_mask){
            .step = is_panel ? s->softmax.step : column_stride(s, v), .is_panel = is_panel,
            .selects = wf_attr(c, "selects")->ints[m], .fill = wf_attr(c, "fills")->floats[m]};
        rows += is_panel * s->h.keys;
    }
    s->value_copy = panels_for(s, s->h.width, s->loops->widest);
    if ((s->key_scale != 1 || s->panel_count > 2) && s->h.depth)
        s->key_copy = panels_for(s, s->h.depth, INT32_MAX);
    s->worker_bytes = sizeof(workbench) + round_up(s->value_copy.bytes, 64) +
                      round_up(s->key_copy.bytes, 64) + round_up(rows * s->softmax.step, 64);
    s->panel_nanoseconds = 0.2 * s->softmax.vectors * s->h.keys * (s->h.depth + s->h.width + 24);
}

/* The offsets of `count` rows, as a block lists them. */
static const int64_t *list_multiples(wf_context *c, int64_t count, int64_t stride) {
    int64_t *table = wf_allocate_state(c, (count + MAX_TILE_ROWS) * sizeof *table);
    for (int64_t i = 0; table && i < count + MAX_TILE_ROWS; i++)
        table[i] = smaller(i, count - 1) * stride;
    return table;
}

int plan_attention(wf_context *c, const heads *h) {
    attention_state *s = wf_allocate_state(c, sizeof *s);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    const double *scales = wf_attr(c, "scales")->floats;
    *s = (attention_state){pick_loops(c), *h, .batch = 1, .query_scale = scales[0],
                           .key_scale = scales[1]};
    WF_TRY(lay_out_result(c, s));
    bool is_empty = !c->outputs[0]->count;
    wf_choose(c, is_empty ? NULL : h->keys ? run_attention : run_without_keys);
    if (is_empty || !h->keys) return WF_OK;
    for (int axis = 0; axis < h->batch_rank; axis++) s->batch *= h->batch_dims[axis];
    plan_panels(c, s);
    const view *keys = &s->h.operands[KEYS];
    bool is_copied = s->key_copy.bytes;
    s->key_rows = list_multiples(c, s->h.keys, is_copied ? s->key_copy.step : row_stride(s, keys));
    s->key_depths =
        list_multiples(c, s->h.depth, is_copied ? s->loops->item : column_stride(s, keys));
    s->score_rows = list_multiples(c, s->h.keys, s->softmax.step);
    if (!s->key_rows || !s->key_depths || !s->score_rows) return WF_RESOURCE_EXHAUSTED;
    wf_set_cost(c, s->batch * s->panel_count * s->panel_nanoseconds);
    return WF_OK;
}
