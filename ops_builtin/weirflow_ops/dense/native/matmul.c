/* MatMul, the BatchMatMuls and _MatMulAdd. */
#include "product.h"

typedef struct matmul_state {
    small_product small; /* the shapes and strides, whatever the size */
    small_function *multiply_small;
    const loops *loops;
    int a_input, b_input;
    const char *ordered_b; /* a small invariant b, with its rows made contiguous */
    wf_function multiply;  /* what _MatMulAdd runs when it has seen to overlaps */
    int64_t batch;
    int batch_rank;
    batch_axis batch_axes[WF_MAX_RANK];
    product large;
} matmul_state;

static inline operands operands_of(wf_context *c, const matmul_state *s) {
    return (operands){c->inputs[s->a_input]->data,
                      s->ordered_b ? s->ordered_b : c->inputs[s->b_input]->data,
                      c->input_count > 2 ? c->inputs[2]->data : NULL, c->outputs[0]->data};
}

/* ---- Running ---- */

static int run_small(wf_context *c) {
    const matmul_state *s = c->state;
    operands at = operands_of(c, s);
    s->multiply_small(&s->small, at.a, at.b, at.addend, at.c);
    return WF_OK;
}

typedef struct small_batch {
    const matmul_state *state;
    operands at;
} small_batch;

static void run_members(void *argument, int64_t begin, int64_t end, int worker) {
    const small_batch *all = argument;
    const matmul_state *s = all->state;
    for (int64_t index = begin; index < end; index++) {
        operands at = batch_member(all->at, s->batch_axes, s->batch_rank, index);
        s->multiply_small(&s->small, at.a, at.b, at.addend, at.c);
    }
}

static double small_nanoseconds(const small_product *p) {
    return 6 + 0.1 * p->rows * p->columns * p->depth;
}

static int run_small_batch(wf_context *c) {
    const matmul_state *s = c->state;
    small_batch all = {s, operands_of(c, s)};
    wf_parallel_for(c, s->batch, small_nanoseconds(&s->small), run_members, &all);
    return WF_OK;
}

static int run_large(wf_context *c) {
    const matmul_state *s = c->state;
    char *scratch = wf_scratch(c, product_scratch(c, &s->large) + 64);
    if (!scratch) return WF_RESOURCE_EXHAUSTED;
    run_product(c, &s->large, operands_of(c, s), scratch);
    return WF_OK;
}

static bool overlap(const wf_tensor *x, const wf_tensor *y, int64_t item) {
    uintptr_t first = (uintptr_t)x->data, second = (uintptr_t)y->data;
    return first < second + y->count * item && second < first + x->count * item;
}

/* In x @ w + x, the addend's memory that the result was given is a factor's too. */
static int run_over_addend(wf_context *c) {
    const matmul_state *s = c->state;
    const wf_tensor *result = c->outputs[0];
    int64_t item = s->loops->item;
    if (!overlap(result, c->inputs[0], item) && !overlap(result, c->inputs[1], item))
        return s->multiply(c);
    int64_t used = s->multiply == run_large ? product_scratch(c, &s->large) : 0;
    char *scratch = wf_scratch(c, used + wf_bytes(result));
    if (!scratch) return WF_RESOURCE_EXHAUSTED;
    operands at = operands_of(c, s);
    at.c = scratch + used;
    if (s->multiply == run_large) run_product(c, &s->large, at, scratch);
    else s->multiply_small(&s->small, at.a, at.b, at.addend, at.c);
    memcpy(result->data, at.c, wf_bytes(result));
    return WF_OK;
}

/* ---- Preparing ---- */

/* Broadcast the leading axes into `dims`, and list them with the fewest batch axes. */
static int read_batch(wf_context *c, matmul_state *s, int rank, int64_t *dims) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    const small_product *p = &s->small;
    int64_t item = s->loops->item;
    batch_axis inner = {1, p->rows * p->depth * item, p->depth * p->columns * item, 0,
                        p->rows * p->columns * item};
    batch_axis reversed[WF_MAX_RANK];
    int count = 0;
    s->batch = 1;
    for (int back = 3; back <= rank; back++) {
        int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t y = back <= b->rank ? b->dims[b->rank - back] : 1;
        WF_REQUIRE(c, x == y || x == 1 || y == 1,
                   "The batch axes of shapes %s and %s do not broadcast.", WF_SHAPE(a),
                   WF_SHAPE(b));
        int64_t size = dims[rank - back] = x == 1 ? y : x;
        batch_axis axis = {size, x == 1 ? 0 : inner.a, y == 1 ? 0 : inner.b, 0, inner.c};
        inner.a *= x, inner.b *= y, inner.c *= size;
        s->batch *= size;
        if (size == 1) continue;
        if (count && !axis.a == !reversed[count - 1].a && !axis.b == !reversed[count - 1].b)
            reversed[count - 1].count *= size;
        else reversed[count++] = axis;
    }
    for (; count; count--) s->batch_axes[s->batch_rank++] = reversed[count - 1];
    return WF_OK;
}

/* Matrices that follow each other in a and share one b are one taller matrix. */
static void fold_batch_into_rows(matmul_state *s) {
    small_product *p = &s->small;
    if (!s->batch_rank) return;
    const batch_axis *last = &s->batch_axes[s->batch_rank - 1];
    if (last->b || p->a_row != p->depth * s->loops->item) return;
    p->rows *= last->count;
    s->batch /= last->count;
    s->batch_rank--;
}

/* A result of one row or one column is laid out like its transpose, which is b' a'. Choose the
 * form that makes a row if the matrix can be read, or packed, along it; otherwise a column. */
static void orient_vector_product(wf_context *c, matmul_state *s, bool is_small) {
    small_product *p = &s->small;
    bool is_row = p->rows == 1, has_bias = c->input_count > 2 && c->inputs[2]->rank == 1;
    if (is_row == (p->columns == 1) || (has_bias && !is_row)) return;
    bool wants_row = (is_row ? p->b_column : p->a_row) == s->loops->item ||
                     (is_small ? s->batch == 1 && wf_invariant(c, is_row ? 1 : 0)
                               : p->depth < MIN_DOT_DEPTH);
    if (wants_row == is_row || (is_row && !is_small)) return;
    *p = (small_product){p->columns, p->rows, p->depth, p->b_column, p->b_step, p->a_step, p->a_row,
                         s->loops->item, 0, p->activation};
    s->a_input = 1, s->b_input = 0;
    for (batch_axis *axis = s->batch_axes; axis < s->batch_axes + s->batch_rank; axis++)
        *axis = (batch_axis){axis->count, axis->b, axis->a, 0, axis->c};
}

static int order_invariant_b(wf_context *c, matmul_state *s) {
    small_product *p = &s->small;
    int64_t item = s->loops->item;
    if (s->batch > 1 || p->b_column == item || p->columns == 1 || !p->depth) return WF_OK;
    const char *b = wf_invariant(c, s->b_input);
    if (!b) return WF_OK;
    char *ordered = wf_allocate_state(c, p->depth * p->columns * item);
    if (!ordered) return WF_RESOURCE_EXHAUSTED;
    s->ordered_b = ordered;
    for (int64_t k = 0; k < p->depth; k++)
        for (int64_t j = 0; j < p->columns; j++, ordered += item)
            memcpy(ordered, b + k * p->b_step + j * p->b_column, item);
    p->b_step = p->columns * item;
    p->b_column = item;
    return WF_OK;
}

static int plan_small(wf_context *c, matmul_state *s) {
    WF_TRY(order_invariant_b(c, s));
    s->small.c_row = s->small.columns * s->loops->item;
    s->multiply_small = s->loops->choose_small(&s->small);
    s->multiply = s->batch == 1 ? run_small : run_small_batch;
    wf_set_cost(c, s->batch * small_nanoseconds(&s->small));
    return WF_OK;
}

static int plan_large(wf_context *c, matmul_state *s) {
    const small_product *p = &s->small;
    s->multiply = run_large;
    s->large = (product){.loops = s->loops,
                         .a_rows = grid_of(p->rows, p->a_row),
                         .a_depths = grid_of(p->depth, p->a_step),
                         .b_depths = grid_of(p->depth, p->b_step),
                         .c_rows = grid_of(p->rows, p->columns * s->loops->item),
                         .columns = p->columns,
                         .b_column = p->b_column,
                         .batch_axes = s->batch_axes,
                         .batch_rank = s->batch_rank,
                         .has_full_addend = p->addend_row != 0,
                         .activation = p->activation};
    WF_TRY(plan_product(c, &s->large, s->batch == 1 ? wf_invariant(c, s->b_input) : NULL));
    wf_set_cost(c, s->large.nanoseconds);
    return WF_OK;
}

static int read_addend(wf_context *c, small_product *p, int64_t item) {
    const wf_tensor *addend = c->inputs[2];
    bool is_full = addend->rank == 2 && addend->dims[0] == p->rows;
    WF_REQUIRE(c, (is_full || addend->rank == 1) && addend->dims[addend->rank - 1] == p->columns,
               "The addend must have shape [%lld] or [%lld, %lld], but has shape %s.",
               (long long)p->columns, (long long)p->rows, (long long)p->columns, WF_SHAPE(addend));
    p->addend_row = is_full ? p->columns * item : 0;
    p->activation = read_activation(c);
    return is_full ? wf_share(c, 0, WF_MAY_OVERWRITE, 2, 0) : WF_OK;
}

static int prepare_product(wf_context *c, bool transpose_a, bool transpose_b) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    const int64_t *x = a->dims + a->rank - 2, *y = b->dims + b->rank - 2;
    WF_REQUIRE(c, x[!transpose_a] == y[transpose_b],
               "Cannot multiply shapes %s%s and %s%s: the inner sizes %lld and %lld differ.",
               WF_SHAPE(a), transpose_a ? " (transposed)" : "", WF_SHAPE(b),
               transpose_b ? " (transposed)" : "", (long long)x[!transpose_a],
               (long long)y[transpose_b]);
    matmul_state *s = wf_allocate_state(c, sizeof *s);
    if (!s) return WF_RESOURCE_EXHAUSTED;
    s->loops = pick_loops(c);
    s->b_input = 1;
    int64_t item = s->loops->item, a_strides[] = {x[1] * item, item};
    int64_t b_strides[] = {y[1] * item, item};
    small_product *p = &s->small;
    *p = (small_product){.rows = x[transpose_a], .columns = y[!transpose_b],
                         .depth = y[transpose_b],
                         .a_row = a_strides[transpose_a], .a_step = a_strides[!transpose_a],
                         .b_step = b_strides[transpose_b], .b_column = b_strides[!transpose_b]};

    int rank = larger(a->rank, b->rank);
    int64_t dims[WF_MAX_RANK];
    dims[rank - 2] = p->rows, dims[rank - 1] = p->columns;
    WF_TRY(read_batch(c, s, rank, dims));
    WF_TRY(wf_resize(c, 0, rank, dims));
    if (c->input_count > 2) WF_TRY(read_addend(c, p, item));
    if (!s->batch || !p->rows || !p->columns) {
        wf_choose(c, NULL);
        return WF_OK;
    }
    bool is_small = (double)p->rows * p->columns * p->depth <= SMALL_PRODUCT;
    bool may_overwrite = p->addend_row != 0;
    if (!is_small || p->b_column == item) fold_batch_into_rows(s);
    orient_vector_product(c, s, is_small);
    WF_TRY(is_small ? plan_small(c, s) : plan_large(c, s));
    wf_choose(c, may_overwrite ? run_over_addend : s->multiply);
    return WF_OK;
}

static int prepare_matmul(wf_context *c) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    WF_REQUIRE(c, a->rank == 2 && b->rank == 2,
               "Both factors must have rank 2, but their shapes are %s and %s.", WF_SHAPE(a),
               WF_SHAPE(b));
    return prepare_product(c, wf_attr_int(c, "transpose_a"), wf_attr_int(c, "transpose_b"));
}

static int prepare_batch_matmul(wf_context *c) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    WF_REQUIRE(c, a->rank >= 2 && b->rank >= 2,
               "Both factors must have rank 2 or more, but their shapes are %s and %s. For a "
               "vector, use linalg.matvec.", WF_SHAPE(a), WF_SHAPE(b));
    return prepare_product(c, wf_attr_int(c, "adj_x"), wf_attr_int(c, "adj_y"));
}

static int prepare_equal_batch_matmul(wf_context *c) {
    const wf_tensor *a = c->inputs[0], *b = c->inputs[1];
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank - 2; axis++) same = a->dims[axis] == b->dims[axis];
    WF_REQUIRE(c, same, "The batch axes of shapes %s and %s differ. BatchMatMulV2 broadcasts them.",
               WF_SHAPE(a), WF_SHAPE(b));
    return prepare_batch_matmul(c);
}

const wf_kernel matmul = WF_KERNEL(prepare_matmul, NULL);
const wf_kernel batch_matmul = WF_KERNEL(prepare_batch_matmul, NULL);
const wf_kernel equal_batch_matmul = WF_KERNEL(prepare_equal_batch_matmul, NULL);
