/* Joining and splitting. Either way the whole is a matrix of bytes, and each piece is a band of
 * its columns. */
#include "copy.h"

typedef struct bands {
    int64_t rows, width;
    int64_t tile_rows, across, tiles;
    int count;
    int first;        /* the input that is the first piece, or else the one that is the whole */
    int64_t starts[]; /* where each piece starts in a row, and then the row's width */
} bands;

#define NEW_BANDS(c, name, pieces)                                 \
    NEW_STATE(c, bands, name, sizeof(int64_t) * ((size_t)(pieces) + 1)); \
    name->count = (pieces)

static void cut_bands(bands *s, int64_t rows) {
    s->rows = rows;
    s->width = s->starts[s->count];
    s->tile_rows = larger(TILE_BYTES / s->width, 1);
    s->across = divide_up(s->width, TILE_BYTES);
    s->tiles = divide_up(rows, s->tile_rows) * s->across;
}

ALWAYS_INLINE void copy_rows(char *to, int64_t to_step, const char *from, int64_t from_step,
                             int64_t rows, int64_t bytes) {
#define COPY(size) \
    for (int64_t r = 0; r < rows; r++) memcpy(to + r * to_step, from + r * from_step, size)
    WITH_CONSTANT_SIZE(bytes, COPY)
#undef COPY
}

typedef struct band_job {
    const bands *bands;
    const wf_tensor *const *pieces;
    char *whole;
    int is_join;
} band_job;

/* Move some rows of the columns [left, right), the first of which lies in piece `i`. */
ALWAYS_INLINE void move_block(band_job job, int i, int64_t row, int64_t rows, int64_t left,
                              int64_t right) {
    const bands *s = job.bands;
    for (; i < s->count && s->starts[i] < right; i++) {
        const int64_t start = s->starts[i], width = s->starts[i + 1] - start;
        const int64_t column = larger(left, start), bytes = smaller(right, start + width) - column;
        if (bytes <= 0) continue;
        char *whole = job.whole + row * s->width + column;
        char *piece = (char *)job.pieces[i]->data + row * width + (column - start);
        if (job.is_join) copy_rows(whole, s->width, piece, width, rows, bytes);
        else copy_rows(piece, width, whole, s->width, rows, bytes);
    }
}

static int piece_at(const bands *s, int64_t column) {
    int low = 0, high = s->count - 1;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (s->starts[middle + 1] <= column) low = middle + 1;
        else high = middle;
    }
    return low;
}

static void move_tiles(void *argument, int64_t begin, int64_t end, int worker) {
    const band_job *job = argument;
    const bands *s = job->bands;
    for (int64_t tile = begin; tile < end; tile++) {
        const int64_t row = tile / s->across * s->tile_rows, left = tile % s->across * TILE_BYTES;
        move_block(*job, piece_at(s, left), row, smaller(s->tile_rows, s->rows - row), left,
                   left + TILE_BYTES);
    }
}

ALWAYS_INLINE int move_bands(wf_context *c, band_job job) {
    const bands *s = job.bands;
    if (s->tiles == 1) {
        move_block(job, 0, 0, s->rows, 0, s->width);
    } else {
        band_job shared = job;
        wf_parallel_for(c, s->tiles, NANOSECONDS_PER_BYTE * s->rows * s->width / s->tiles,
                        move_tiles, &shared);
    }
    return WF_OK;
}

static int run_join(wf_context *c) {
    const bands *s = c->state;
    return move_bands(c, (band_job){s, c->inputs + s->first, c->outputs[0]->data, 1});
}

static int run_split(wf_context *c) {
    const bands *s = c->state;
    return move_bands(c, (band_job){s, c->outputs, c->inputs[s->first]->data, 0});
}

/* ---- Joining ---- */

/* The pieces' axes from `axis` on make up their bands. */
static int finish_join(wf_context *c, int first, int count, int axis, const vector *dims) {
    NEW_BANDS(c, s, count);
    s->first = first;
    WF_TRY(resize_to(c, 0, dims));
    if (product(dims->at, 0, dims->length) == 0) return nothing_to_run(c);
    if (count == 1) {
        WF_TRY(wf_share(c, 0, WF_VIEW_OF, first, 0));
        return nothing_to_run(c);
    }
    const int64_t rows = product(dims->at, 0, axis);
    for (int i = 0; i < count; i++)
        s->starts[i + 1] = s->starts[i] + wf_bytes(c->inputs[first + i]) / rows;
    cut_bands(s, rows);
    return WF_OK;
}

static int prepare_pack(wf_context *c) {
    WF_REQUIRE(c, c->input_count > 0, "There must be at least one tensor to stack.");
    const wf_tensor *x = c->inputs[0];
    int axis;
    REQUIRE_RANK(c, x->rank + 1);
    WF_TRY(normalize_axis(c, wf_attr_int(c, "axis"), x->rank + 1, &axis));
    for (int i = 1; i < c->input_count; i++)
        WF_REQUIRE(c, has_dims(c->inputs[i], x->rank, x->dims), "Stacked tensors must have one "
                   "shape, but the first has %s and number %d has %s.", WF_SHAPE(x), i,
                   WF_SHAPE(c->inputs[i]));
    vector dims = {0};
    append(&dims, x->dims, 0, axis);
    dims.at[dims.length++] = c->input_count;
    append(&dims, x->dims, axis, x->rank);
    return finish_join(c, 0, c->input_count, axis, &dims);
}

static int prepare_concatenation(wf_context *c, int first, int axis_input) {
    const int count = c->input_count - 1;
    WF_REQUIRE(c, count > 0, "There must be at least one tensor to join.");
    const wf_tensor *x = c->inputs[first];
    int axis;
    WF_REQUIRE(c, x->rank > 0, "Scalars cannot be concatenated. Use stack.");
    WF_TRY(read_axis(c, axis_input, x->rank, &axis));
    vector dims = dims_of(x);
    for (int i = 1; i < count; i++) {
        const wf_tensor *piece = c->inputs[first + i];
        int fits = piece->rank == x->rank;
        for (int k = 0; fits && k < x->rank; k++) fits = k == axis || piece->dims[k] == x->dims[k];
        WF_REQUIRE(c, fits, "Cannot join shapes %s and %s along axis %d.", WF_SHAPE(x),
                   WF_SHAPE(piece), axis);
        WF_REQUIRE(c, !__builtin_add_overflow(dims.at[axis], piece->dims[axis], &dims.at[axis]),
                   "The joined size does not fit in 64 bits.");
    }
    return finish_join(c, first, count, axis, &dims);
}

static int prepare_concat(wf_context *c) { return prepare_concatenation(c, 1, 0); }
static int prepare_concat_v2(wf_context *c) {
    return prepare_concatenation(c, 0, c->input_count - 1);
}

/* ---- Splitting ---- */

/* `starts` comes in counted along the axis, and is turned into bytes. */
static int finish_split(wf_context *c, bands *s, int axis) {
    const wf_tensor *x = c->inputs[s->first];
    if (x->count == 0) return nothing_to_run(c);
    const int64_t step = product(x->dims, axis + 1, x->rank) * wf_item_size(x->dtype);
    for (int i = 0; i <= s->count; i++) s->starts[i] *= step;
    cut_bands(s, product(x->dims, 0, axis));
    if (s->rows > 1) return WF_OK;
    for (int i = 0; i < s->count; i++) WF_TRY(wf_share(c, i, WF_VIEW_OF, s->first, s->starts[i]));
    return nothing_to_run(c);
}

static int split_at_starts(wf_context *c, bands *s, int axis) {
    vector dims = dims_of(c->inputs[s->first]);
    for (int i = 0; i < s->count; i++) {
        dims.at[axis] = s->starts[i + 1] - s->starts[i];
        WF_TRY(resize_to(c, i, &dims));
    }
    return finish_split(c, s, axis);
}

static int prepare_unpack(wf_context *c) {
    NEW_BANDS(c, s, c->output_count);
    const wf_tensor *x = c->inputs[0];
    int axis;
    WF_TRY(normalize_axis(c, wf_attr_int(c, "axis"), x->rank, &axis));
    WF_REQUIRE(c, x->dims[axis] == s->count, "Cannot unstack axis %d of shape %s into %d tensors.",
               axis, WF_SHAPE(x), s->count);
    vector dims = {0};
    append(&dims, x->dims, 0, axis);
    append(&dims, x->dims, axis + 1, x->rank);
    for (int i = 0; i < s->count; i++) {
        s->starts[i + 1] = i + 1;
        WF_TRY(resize_to(c, i, &dims));
    }
    return finish_split(c, s, axis);
}

static int prepare_split(wf_context *c) {
    NEW_BANDS(c, s, c->output_count);
    const wf_tensor *x = c->inputs[s->first = 1];
    int axis;
    WF_TRY(read_axis(c, 0, x->rank, &axis));
    WF_REQUIRE(c, s->count > 0 && x->dims[axis] % s->count == 0, "Cannot split axis %d of shape %s "
               "into %d equal parts.", axis, WF_SHAPE(x), s->count);
    for (int i = 0; i <= s->count; i++) s->starts[i] = x->dims[axis] / s->count * i;
    return split_at_starts(c, s, axis);
}

static int prepare_split_v(wf_context *c) {
    NEW_BANDS(c, s, c->output_count);
    const wf_tensor *x = c->inputs[0], *sizes = c->inputs[1];
    int axis, open = -1, fits = 1;
    WF_TRY(read_axis(c, 2, x->rank, &axis));
    WF_REQUIRE(c, s->count > 0 && sizes->rank == 1 && sizes->count == s->count, "`size_splits` "
               "needs a size for each of %d parts, but has shape %s.", s->count, WF_SHAPE(sizes));
    const void *data = wf_read(c, 1);
    int64_t *given = s->starts + 1, rest = x->dims[axis];
    for (int i = 0; i < s->count; i++) {
        given[i] = wf_index(data, sizes->dtype, i);
        if (given[i] == -1 && open < 0) open = i;
        else if (given[i] >= 0 && given[i] <= rest) rest -= given[i];
        else fits = 0;
    }
    WF_REQUIRE(c, fits && (open >= 0 || rest == 0), "Cannot split axis %d of shape %s into parts "
               "of sizes %s.", axis, WF_SHAPE(x), wf_dims_text(s->count, given).text);
    if (open >= 0) given[open] = rest;
    for (int i = 0; i < s->count; i++) s->starts[i + 1] += s->starts[i];
    return split_at_starts(c, s, axis);
}

const wf_kernel pack_kernel = WF_KERNEL(prepare_pack, run_join);
const wf_kernel concat_kernel = WF_KERNEL(prepare_concat, run_join);
const wf_kernel concat_v2_kernel = WF_KERNEL(prepare_concat_v2, run_join);
const wf_kernel unpack_kernel = WF_KERNEL(prepare_unpack, run_split);
const wf_kernel split_kernel = WF_KERNEL(prepare_split, run_split);
const wf_kernel split_v_kernel = WF_KERNEL(prepare_split_v, run_split);
