/* GatherNd, ScatterNd and the TensorScatter ops. The last axis of the indices holds coordinates
 * into the first axes of a table, and so picks a slice of it. */
#include "copy.h"

typedef void (*combine_function)(void *to, const void *from, int64_t count);

typedef struct lookup {
    int depth;          /* the number of coordinates */
    int skips_bad;      /* whether coordinates out of range are passed over */
    int indices;        /* which input they are */
    int64_t count;      /* of slices */
    int64_t slice, item;
    combine_function combine; /* NULL replaces */
    vector table;
} lookup;

typedef struct lookup_job {
    const lookup *lookup;
    const wf_tensor *indices;
    char *table, *slices;
} lookup_job;

/* Which slice of the table the i-th coordinates pick, or -1. */
ALWAYS_INLINE int64_t locate(const lookup *s, const wf_tensor *indices, int64_t i) {
    int64_t place = 0;
    for (int k = 0; k < s->depth; k++) {
        const int64_t index = wf_index(indices->data, indices->dtype, i * s->depth + k);
        if ((uint64_t)index >= (uint64_t)s->table.at[k]) return -1;
        place = place * s->table.at[k] + index;
    }
    return place;
}

static int refuse_coordinates(wf_context *c, const lookup *s, int64_t i) {
    const wf_tensor *indices = c->inputs[s->indices];
    vector given = {.length = s->depth};
    for (int k = 0; k < s->depth; k++)
        given.at[k] = wf_index(indices->data, indices->dtype, i * s->depth + k);
    return wf_fail(c, WF_INVALID_ARGUMENT, "Index %s is out of range for shape %s.",
                   VECTOR_TEXT(given), VECTOR_TEXT(s->table));
}

/* All are checked before anything is written, so that a refused update changes nothing. */
ALWAYS_INLINE int check_coordinates(wf_context *c, const lookup *s) {
    if (s->skips_bad || s->depth == 0) return WF_OK;
    for (int64_t i = 0; i < s->count; i++)
        if (locate(s, c->inputs[s->indices], i) < 0) return refuse_coordinates(c, s, i);
    return WF_OK;
}

/* With `table` and `indices` set, fill in the rest, and find the shape of the picked slices. */
static int plan_lookup(wf_context *c, lookup *s, int dtype, vector *picked) {
    const wf_tensor *indices = c->inputs[s->indices];
    const int rank = s->table.length;
    WF_REQUIRE(c, indices->rank > 0 && indices->dims[indices->rank - 1] <= rank, "The last axis of "
               "the indices must hold at most %d coordinates into shape %s, but they have shape "
               "%s.", rank, VECTOR_TEXT(s->table), WF_SHAPE(indices));
    s->depth = (int)indices->dims[indices->rank - 1];
    REQUIRE_RANK(c, indices->rank - 1 + rank - s->depth);
    append(picked, indices->dims, 0, indices->rank - 1);
    append(picked, s->table.at, s->depth, rank);
    s->skips_bad = !strcmp(wf_attr_text(c, "bad_indices_policy"), "IGNORE");
    s->count = product(indices->dims, 0, indices->rank - 1);
    s->slice = product(s->table.at, s->depth, rank);
    s->item = wf_item_size(dtype);
    return WF_OK;
}

static double slice_cost(const lookup *s) { return 2 + NANOSECONDS_PER_BYTE * s->slice * s->item; }

/* ---- Gathering ---- */

static int prepare_gather_nd(wf_context *c) {
    NEW_STATE(c, lookup, s, 0);
    vector picked = {0};
    s->table = dims_of(c->inputs[0]);
    s->indices = 1;
    WF_TRY(plan_lookup(c, s, c->inputs[0]->dtype, &picked));
    wf_set_cost(c, s->count * slice_cost(s));
    return resize_to(c, 0, &picked);
}

static void gather_range(void *argument, int64_t begin, int64_t end, int worker) {
    const lookup_job *job = argument;
    const int64_t bytes = job->lookup->slice * job->lookup->item;
    for (int64_t i = begin; i < end; i++) {
        const int64_t place = locate(job->lookup, job->indices, i);
        if (place < 0) memset(job->slices + i * bytes, 0, (size_t)bytes);
        else copy_bytes(job->slices + i * bytes, job->table + place * bytes, bytes);
    }
}

static int run_gather_nd(wf_context *c) {
    const lookup *s = c->state;
    WF_TRY(check_coordinates(c, s));
    lookup_job job = {s, c->inputs[1], c->inputs[0]->data, c->outputs[0]->data};
    if (s->count * s->slice * s->item > TILE_BYTES)
        wf_parallel_for(c, s->count, slice_cost(s), gather_range, &job);
    else if (s->slice)
        gather_range(&job, 0, s->count, 0);
    return WF_OK;
}

/* ---- Scattering ---- */

#define DEFINE_COMBINE(name, T, expression)                                      \
    static void name##_##T(void *to, const void *from, int64_t count) {          \
        for (int64_t i = 0; i < count; i++) {                                    \
            const T a = ((T *)to)[i], b = ((const T *)from)[i];                  \
            ((T *)to)[i] = (expression);                                         \
        }                                                                        \
    }

/* Defines the four loops, and `name(dtype)`, which picks one. */
#define DEFINE_COMBINER(name, expression)                 \
    DEFINE_COMBINE(name, float, expression)               \
    DEFINE_COMBINE(name, double, expression)              \
    DEFINE_COMBINE(name, int32_t, expression)             \
    DEFINE_COMBINE(name, int64_t, expression)             \
    static combine_function name(int dtype) {             \
        return dtype == WF_FLOAT32   ? name##_float       \
               : dtype == WF_FLOAT64 ? name##_double      \
               : dtype == WF_INT32   ? name##_int32_t     \
                                     : name##_int64_t;    \
    }

DEFINE_COMBINER(sum, a + b)
DEFINE_COMBINER(difference, a - b)
DEFINE_COMBINER(multiplied, a * b)
DEFINE_COMBINER(quotient, a / b) /* registered for floats only */
DEFINE_COMBINER(least, a < b || a != a ? a : b)
DEFINE_COMBINER(greatest, a > b || a != a ? a : b)
static combine_function replacement(int dtype) { return NULL; }

enum { BAND = 256 }; /* Threads share the columns of the slices, so repeats stay in order. */

static void scatter_bands(void *argument, int64_t begin, int64_t end, int worker) {
    const lookup_job *job = argument;
    const lookup *s = job->lookup;
    const int64_t first = begin * BAND, width = smaller(end * BAND, s->slice) - first;
    for (int64_t i = 0; i < s->count; i++) {
        const int64_t place = locate(s, job->indices, i);
        if (place < 0) continue;
        char *to = job->table + (place * s->slice + first) * s->item;
        const char *from = job->slices + (i * s->slice + first) * s->item;
        if (s->combine) s->combine(to, from, width);
        else copy_bytes(to, from, width * s->item);
    }
}

/* The updates follow the indices among the inputs. */
static int run_scatter(wf_context *c) {
    const lookup *s = c->state;
    WF_TRY(check_coordinates(c, s));
    const wf_tensor *indices = c->inputs[s->indices], *updates = c->inputs[s->indices + 1];
    lookup_job job = {s, indices, c->outputs[0]->data, updates->data};
    if (s->slice > BAND && s->count * s->slice * s->item > TILE_BYTES)
        wf_parallel_for(c, divide_up(s->slice, BAND),
                        NANOSECONDS_PER_BYTE * s->count * BAND * s->item, scatter_bands, &job);
    else if (s->slice)
        scatter_bands(&job, 0, divide_up(s->slice, BAND), 0);
    return WF_OK;
}

static int plan_scatter(wf_context *c, lookup *s, combine_function (*combiner)(int)) {
    const wf_tensor *updates = c->inputs[s->indices + 1];
    vector picked = {0};
    WF_TRY(plan_lookup(c, s, updates->dtype, &picked));
    WF_REQUIRE(c, has_dims(updates, picked.length, picked.at), "Indices of shape %s into shape %s "
               "need updates of shape %s, not %s.", WF_SHAPE(c->inputs[s->indices]),
               VECTOR_TEXT(s->table), VECTOR_TEXT(picked), WF_SHAPE(updates));
    s->combine = combiner(updates->dtype);
    return resize_to(c, 0, &s->table);
}

static int prepare_scatter_nd(wf_context *c) {
    NEW_STATE(c, lookup, s, 0);
    WF_TRY(read_shape(c, 2, &s->table));
    return plan_scatter(c, s, sum);
}

static int run_scatter_nd(wf_context *c) {
    const wf_tensor *out = c->outputs[0];
    if (out->count) memset(out->data, 0, (size_t)wf_bytes(out));
    return run_scatter(c);
}

static int prepare_in_place(wf_context *c, combine_function (*combiner)(int)) {
    NEW_STATE(c, lookup, s, 0);
    s->table = dims_of(c->inputs[0]);
    s->indices = 1;
    WF_TRY(plan_scatter(c, s, combiner));
    wf_set_cost(c, s->count * slice_cost(s));
    return wf_share(c, 0, WF_COPY_OF, 0, 0);
}

#define DEFINE_SCATTER(name, combiner)                                                    \
    static int prepare_##name(wf_context *c) { return prepare_in_place(c, combiner); } \
    const wf_kernel name##_kernel = WF_KERNEL(prepare_##name, run_scatter)

DEFINE_SCATTER(scatter_update, replacement);
DEFINE_SCATTER(scatter_add, sum);
DEFINE_SCATTER(scatter_sub, difference);
DEFINE_SCATTER(scatter_mul, multiplied);
DEFINE_SCATTER(scatter_div, quotient);
DEFINE_SCATTER(scatter_min, least);
DEFINE_SCATTER(scatter_max, greatest);
const wf_kernel scatter_nd_kernel = WF_KERNEL(prepare_scatter_nd, run_scatter_nd);
const wf_kernel gather_nd_kernel = WF_KERNEL(prepare_gather_nd, run_gather_nd);
