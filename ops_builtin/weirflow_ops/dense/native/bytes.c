/* BatchMatMulV3 of uint8 and int8, with an int32 result. */
#include "bytes.h"

#include "weirflow_packs.h"

#define BLOCK_ROWS 144 /* They stay in L2 while the panels go by. */

typedef struct byte_product {
    const byte_loops *loops;
    int64_t rows, depth, columns, panels, panel_bytes;
    int64_t batch; /* 1 if b is one matrix: a's are then one taller one */
    const char *packed_b;
} byte_product;

static const byte_loops *pick_byte_loops(wf_context *c) {
    int isa = wf_isa(c);
#if defined(__x86_64__)
    if (isa == WF_ISA_AVX512 && !__builtin_cpu_supports("avx512vnni")) isa = WF_ISA_AVX2;
#endif
    return WF_SIMD_PICK(isa, loops_of_bytes);
}

static int64_t columns_of(const byte_product *p, int64_t panel) {
    return smaller(p->loops->width, p->columns - panel * p->loops->width);
}

static void pack_bytes(const void *product, const void *b, void *to) {
    const byte_product *p = product;
    for (int64_t i = 0; i < p->panels; i++)
        p->loops->pack((const int8_t *)b + i * p->loops->width, p->depth, columns_of(p, i),
                       p->columns, (char *)to + i * p->panel_bytes);
}

typedef struct job {
    const byte_product *product;
    const uint8_t *a;
    const char *panels;
    int32_t *c;
} job;

static void multiply_blocks(void *argument, int64_t begin, int64_t end, int worker) {
    const job *all = argument;
    const byte_product *p = all->product;
    for (int64_t index = begin; index < end; index++) {
        int64_t top = index / p->panels * BLOCK_ROWS, panel = index % p->panels;
        p->loops->multiply(&(byte_block){
            all->a + top * p->depth, all->panels + panel * p->panel_bytes,
            all->c + top * p->columns + panel * p->loops->width, smaller(BLOCK_ROWS, p->rows - top),
            p->depth, columns_of(p, panel), p->columns});
    }
}

static double nanoseconds_of(const byte_product *p) {
    return 50 + 0.2 * (p->rows + 2.0) * (p->depth + 16) * p->panels;
}

/* The size of a factor along the axis that is `back` from the end. */
static int64_t size_from_end(const wf_tensor *x, int back) {
    return back <= x->rank ? x->dims[x->rank - back] : 1;
}

/* Which of a factor's matrices goes into matrix number `index` of the result. */
static int64_t member_of(const wf_tensor *x, const wf_tensor *result, int64_t index) {
    int64_t member = 0, stride = 1;
    for (int back = 3; back <= x->rank; back++) {
        member += index % size_from_end(x, back) * stride;
        stride *= size_from_end(x, back);
        index /= size_from_end(result, back);
    }
    return member;
}

static int run(wf_context *c) {
    const byte_product *p = c->state;
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1], *result = c->outputs[0];
    char *scratch = wf_scratch(c, p->packed_b ? 0 : p->panels * p->panel_bytes);
    if (!scratch) return WF_RESOURCE_EXHAUSTED;
    const int64_t count = divide_up(p->rows, BLOCK_ROWS) * p->panels;
    for (int64_t i = 0; i < p->batch; i++) {
        const int8_t *matrix = (int8_t *)b->data + member_of(b, result, i) * p->depth * p->columns;
        if (!p->packed_b) pack_bytes(p, matrix, scratch);
        job all = {p, (uint8_t *)a->data + member_of(a, result, i) * p->rows * p->depth,
                   p->packed_b ? p->packed_b : scratch,
                   (int32_t *)result->data + i * p->rows * p->columns};
        wf_parallel_for(c, count, nanoseconds_of(p) / count, multiply_blocks, &all);
    }
    return WF_OK;
}

static int size_result(wf_context *c) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    WF_REQUIRE(c, a->rank >= 2 && b->rank >= 2 && size_from_end(a, 1) == size_from_end(b, 2),
               "Cannot multiply shapes %s and %s: they must be matrices of equal inner size.",
               WF_SHAPE(a), WF_SHAPE(b));
    int rank = larger(a->rank, b->rank);
    int64_t dims[WF_MAX_RANK];
    dims[rank - 2] = size_from_end(a, 2), dims[rank - 1] = size_from_end(b, 1);
    for (int back = 3; back <= rank; back++) {
        int64_t x = size_from_end(a, back), y = size_from_end(b, back);
        WF_REQUIRE(c, x == y || x == 1 || y == 1,
                   "The batch axes of shapes %s and %s do not broadcast.", WF_SHAPE(a),
                   WF_SHAPE(b));
        dims[rank - back] = x == 1 ? y : x;
    }
    return wf_resize(c, 0, rank, dims);
}

static int prepare(wf_context *c) {
    WF_TRY(size_result(c));
    const wf_tensor *b = c->inputs[1], *result = c->outputs[0];
    if (!result->count) return wf_choose(c, NULL), WF_OK;
    byte_product *p = wf_allocate_state(c, sizeof *p);
    if (!p) return WF_RESOURCE_EXHAUSTED;
    p->loops = pick_byte_loops(c);
    p->depth = size_from_end(b, 2), p->columns = size_from_end(b, 1);
    bool is_one_matrix = b->count == p->depth * p->columns;
    p->rows = is_one_matrix ? result->count / p->columns : size_from_end(result, 2);
    p->batch = result->count / p->columns / p->rows;
    p->panels = divide_up(p->columns, p->loops->width);
    p->panel_bytes = round_up(p->depth, 4) * p->loops->width;
    wf_set_cost(c, p->batch * nanoseconds_of(p));
    wf_packing how = {is_one_matrix ? wf_invariant(c, 1) : NULL, pack_bytes,
                      p->panels * p->panel_bytes, {p->depth, p->columns}};
    return !how.data || (p->packed_b = wf_packed(c, &how, p)) ? WF_OK : WF_RESOURCE_EXHAUSTED;
}

const wf_kernel byte_matmul = WF_KERNEL(prepare, run);
