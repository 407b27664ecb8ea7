/* Kernels that fill a shape with independent draws. Their inputs start with (shape, seed). */
#include <math.h>
#include <string.h>

#include "kernels.h"

typedef struct job job;

/* Turns words into the `count` elements from index `first` on. */
typedef void converter(const job *, const uint32_t *words, int64_t first, int count, void *out);

typedef struct {
    converter *convert;
    const random_loops *loops;
    int words_each;
    int item_size;
    double cost_each;
} recipe;

struct job {
    const recipe *recipe;
    seed_t seed;
    char *out;
    int64_t count;
    uint64_t low, range; /* of integers */
};

#define CONVERTER(name) \
    static void name(const job *j, const uint32_t *words, int64_t first, int count, void *out)

CONVERTER(uniform_floats) {
    for (int64_t i = 0; i < count; i++) ((float *)out)[i] = unit_float(words[i]);
}

CONVERTER(uniform_doubles) {
    for (int64_t i = 0; i < count; i++) ((double *)out)[i] = unit_double(join(words + 2 * i));
}

CONVERTER(normal_floats) {
    j->recipe->loops->normal_pairs(words, count / 2, out);
    if (count % 2) {
        float pair[2];
        j->recipe->loops->normal_pairs(words + count - 1, 1, pair);
        ((float *)out)[count - 1] = pair[0];
    }
}

CONVERTER(normal_doubles) {
    for (int64_t i = 0; i < count; i += 2) {
        double pair[2];
        normal_double_pair(words + 2 * i, pair);
        ((double *)out)[i] = pair[0];
        if (i + 1 < count) ((double *)out)[i + 1] = pair[1];
    }
}

/* An element that is too far out tries blocks of its own. */
#define TRUNCATED(name, type, normals)                                               \
    CONVERTER(name) {                                                                \
        normals(j, words, first, count, out);                                        \
        type *x = out;                                                               \
        for (int64_t i = 0; i < count; i++)                                              \
            for (uint64_t attempt = 1; fabs(x[i]) >= 2; attempt++) {                 \
                uint32_t more[4];                                                    \
                philox(j->seed, spare_block((uint64_t)(first + i), attempt), more);  \
                normals(j, more, 0, 1, x + i);                                       \
            }                                                                        \
    }
TRUNCATED(truncated_floats, float, normal_floats)
TRUNCATED(truncated_doubles, double, normal_doubles)

CONVERTER(bounded_int32s) {
    for (int64_t i = 0; i < count; i++)
        ((uint32_t *)out)[i] = (uint32_t)(j->low + below(join(words + 2 * i), j->range));
}

CONVERTER(bounded_int64s) {
    for (int64_t i = 0; i < count; i++)
        ((uint64_t *)out)[i] = j->low + finely_below(words + 4 * i, j->range);
}

CONVERTER(raw_int32s) {
    for (int64_t i = 0; i < count; i++) ((uint32_t *)out)[i] = words[i];
}

CONVERTER(raw_int64s) {
    for (int64_t i = 0; i < count; i++) ((uint64_t *)out)[i] = join(words + 2 * i);
}

static void fill_tiles(void *argument, int64_t begin, int64_t end, int worker) {
    const job *j = argument;
    const recipe *r = j->recipe;
    const int each = TILE_WORDS / r->words_each;
    uint32_t words[TILE_WORDS];
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t first = tile * each;
        int count = j->count - first < each ? (int)(j->count - first) : each;
        r->loops->blocks(j->seed, (uint64_t)tile * (TILE_WORDS / 4),
                         (count * r->words_each + 3) / 4, words);
        r->convert(j, words, first, count, j->out + first * r->item_size);
    }
}

static inline int fill(wf_context *c, uint64_t low, uint64_t range) {
    const recipe *r = c->state;
    job j = {r, read_seed(c->inputs[1]), c->outputs[0]->data, c->outputs[0]->count, low, range};
    int64_t needed = j.count * r->words_each;
    if (needed <= 4) {
        uint32_t words[4];
        philox(j.seed, 0, words);
        r->convert(&j, words, 0, (int)j.count, j.out);
    } else {
        wf_parallel_for(c, (needed + TILE_WORDS - 1) / TILE_WORDS,
                        r->cost_each * TILE_WORDS / r->words_each, fill_tiles, &j);
    }
    return WF_OK;
}

static int run(wf_context *c) { return fill(c, 0, 0); }

static int run_bounded(wf_context *c) {
    int dtype = c->outputs[0]->dtype;
    int64_t low = wf_index(c->inputs[2]->data, dtype, 0);
    int64_t high = wf_index(c->inputs[3]->data, dtype, 0);
    WF_REQUIRE(c, low < high || !c->outputs[0]->count,
               "minval must be less than maxval, but they are %lld and %lld.", (long long)low,
               (long long)high);
    return fill(c, (uint64_t)low, (uint64_t)high - (uint64_t)low);
}

int resize_draws(wf_context *c) {
    const wf_tensor *shape = c->inputs[0];
    WF_REQUIRE(c, shape->rank == 1 && shape->count <= WF_MAX_RANK,
               "The shape must be a vector of at most %d sizes, but has shape %s.", WF_MAX_RANK,
               WF_SHAPE(shape));
    WF_TRY(check_seed(c, 1));
    int64_t dims[WF_MAX_RANK];
    const void *sizes = wf_read(c, 0);
    for (int i = 0; i < shape->count; i++) dims[i] = wf_index(sizes, shape->dtype, i);
    return wf_resize(c, 0, (int)shape->count, dims);
}

/* `narrow` makes a 32-bit element of `words_each` words, and `wide` a 64-bit one of double. */
static int prepare(wf_context *c, converter *narrow, converter *wide, int words_each, double cost) {
    WF_TRY(resize_draws(c));
    recipe *r = wf_allocate_state(c, sizeof *r);
    if (!r) return WF_RESOURCE_EXHAUSTED;
    int size = (int)wf_item_size(c->outputs[0]->dtype);
    *r = (recipe){size == 4 ? narrow : wide, WF_SIMD_PICK(wf_isa(c), loops),
                  words_each * size / 4, size, cost * size / 4};
    wf_set_cost(c, 10 + r->cost_each * (double)c->outputs[0]->count);
    return WF_OK;
}

static int prepare_uniform(wf_context *c) {
    return prepare(c, uniform_floats, uniform_doubles, 1, 1);
}
static int prepare_normal(wf_context *c) { return prepare(c, normal_floats, normal_doubles, 1, 3); }
static int prepare_truncated(wf_context *c) {
    return prepare(c, truncated_floats, truncated_doubles, 1, 5);
}
static int prepare_full(wf_context *c) { return prepare(c, raw_int32s, raw_int64s, 1, 1); }
static int prepare_bounded(wf_context *c) {
    WF_REQUIRE(c, c->inputs[2]->rank == 0 && c->inputs[3]->rank == 0,
               "minval and maxval must be scalars, but have shapes %s and %s.",
               WF_SHAPE(c->inputs[2]), WF_SHAPE(c->inputs[3]));
    return prepare(c, bounded_int32s, bounded_int64s, 2, 2);
}

const wf_kernel uniform = WF_KERNEL(prepare_uniform, run);
const wf_kernel normal = WF_KERNEL(prepare_normal, run);
const wf_kernel truncated_normal = WF_KERNEL(prepare_truncated, run);
const wf_kernel full_int = WF_KERNEL(prepare_full, run);
const wf_kernel uniform_int = WF_KERNEL(prepare_bounded, run_bounded);
