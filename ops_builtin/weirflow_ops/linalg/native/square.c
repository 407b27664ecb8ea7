/* The kernels that run a routine on each square matrix of a batch. */
#include <stdatomic.h>

#include "routines.h"

WF_SIMD_DECLARE(const routines, float32_routines);
WF_SIMD_DECLARE(const routines, float64_routines);

#define LARGEST 192      /* Larger matrices are left to LAPACK, where NumPy offers the task. */
#define STACK_BYTES 8192 /* Work that fits in this needs no scratch memory. */

typedef struct batch {
    problem problem;
    routine routine;
    int64_t count, matrix_bytes, out_bytes, work_bytes;
    double cost; /* of one matrix */
    /* For broadcasting: the batch's dims, and each input's stride in bytes along them. */
    int rank;
    int64_t dims[WF_MAX_RANK], strides[2][WF_MAX_RANK];
} batch;

typedef struct job {
    const batch *batch;
    const char *matrices, *rhs;
    char *out, *second, *work;
    _Atomic int singular;
} job;

static void run_range(void *argument, int64_t begin, int64_t end, int worker) {
    job *j = argument;
    const batch *b = j->batch;
    for (int64_t i = begin; i < end; i++) {
        int64_t matrix = b->rank ? 0 : i * b->matrix_bytes, rhs = b->rank ? 0 : i * b->out_bytes;
        for (int64_t axis = b->rank - 1, rest = i; axis >= 0; rest /= b->dims[axis--]) {
            matrix += rest % b->dims[axis] * b->strides[0][axis];
            rhs += rest % b->dims[axis] * b->strides[1][axis];
        }
        if (b->routine(&b->problem, j->matrices + matrix, j->rhs ? j->rhs + rhs : NULL,
                       j->out + i * b->out_bytes, j->second + i * b->out_bytes,
                       j->work + worker * b->work_bytes))
            j->singular = 1;
    }
}

static int not_invertible(wf_context *c) {
    return wf_fail(c, WF_INVALID_ARGUMENT,
                   "The matrix is not invertible. linalg.lstsq(fast=False) and linalg.pinv "
                   "accept singular matrices.");
}

static int run_batch(wf_context *c) {
    const batch *b = c->state;
    job j = {b, c->inputs[0]->data, c->input_count > 1 ? c->inputs[1]->data : NULL,
             c->outputs[0]->data, c->outputs[c->output_count - 1]->data};
    j.work = wf_scratch(c, (size_t)(wf_threads(c) * b->work_bytes + 1));
    if (!j.work) return WF_RESOURCE_EXHAUSTED;
    wf_parallel_for(c, b->count, b->cost, run_range, &j);
    return j.singular ? not_invertible(c) : WF_OK;
}

static int run_one_small(wf_context *c) {
    const batch *b = c->state;
    _Alignas(64) char work[STACK_BYTES];
    int singular = b->routine(&b->problem, c->inputs[0]->data, c->inputs[c->input_count - 1]->data,
                              c->outputs[0]->data, c->outputs[c->output_count - 1]->data, work);
    return singular ? not_invertible(c) : WF_OK;
}

/* Finds the batch's dims where there is a right-hand side. Only triangles broadcast. */
static int match_batches(wf_context *c, batch *b, int may_broadcast) {
    const wf_tensor *a = c->inputs[0], *rhs = c->inputs[1];
    WF_REQUIRE(c, rhs->rank >= 2 && rhs->dims[rhs->rank - 2] == b->problem.n,
               "The right-hand side must be a matrix with a row for each of the matrix's, but "
               "their shapes are %s and %s.", WF_SHAPE(rhs), WF_SHAPE(a));
    b->problem.width = rhs->dims[rhs->rank - 1];
    b->out_bytes = b->problem.n * b->problem.width * wf_item_size(a->dtype);
    b->rank = (a->rank > rhs->rank ? a->rank : rhs->rank) - 2;
    int64_t a_stride = b->matrix_bytes, rhs_stride = b->out_bytes;
    int fits = may_broadcast || a->rank == rhs->rank;
    for (int back = 3, axis = b->rank - 1; axis >= 0; back++, axis--) {
        int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t y = back <= rhs->rank ? rhs->dims[rhs->rank - back] : 1;
        fits &= x == y || (may_broadcast && (x == 1 || y == 1));
        b->dims[axis] = x == 1 ? y : x;
        b->strides[0][axis] = x == 1 ? 0 : a_stride;
        b->strides[1][axis] = y == 1 ? 0 : rhs_stride;
        a_stride *= x, rhs_stride *= y;
    }
    WF_REQUIRE(c, fits, "The batches of a matrix of shape %s and a right-hand side of shape %s "
               "do not match.", WF_SHAPE(a), WF_SHAPE(rhs));
    return WF_OK;
}

static int prepare(wf_context *c, enum task task) {
    const wf_tensor *a = c->inputs[0];
    WF_REQUIRE(c, a->rank >= 2 && a->dims[a->rank - 1] == a->dims[a->rank - 2],
               "The input must hold square matrices, but has shape %s.", WF_SHAPE(a));
    int64_t n = a->dims[a->rank - 1], item = wf_item_size(a->dtype);
    if (n > LARGEST && task != TRIANGULAR_SOLVE)
        return wf_fail(c, WF_UNIMPLEMENTED, "The matrix is too large for the native kernel.");
    batch *b = wf_allocate_state(c, sizeof *b);
    if (!b) return WF_RESOURCE_EXHAUSTED;
    b->problem = (problem){n, n, task == TRIANGULAR_SOLVE && wf_attr_int(c, "lower"),
                           task <= TRIANGULAR_SOLVE && wf_attr_int(c, "adjoint")};
    b->matrix_bytes = n * n * item;

    int rank = a->rank - 2, is_scalar = task == DETERMINANT || task == LOG_DETERMINANT;
    int64_t dims[WF_MAX_RANK];
    b->out_bytes = is_scalar ? item : b->matrix_bytes;
    if (c->input_count > 1) {
        WF_TRY(match_batches(c, b, task == TRIANGULAR_SOLVE));
        rank = b->rank;
    }
    b->count = 1;
    for (int axis = 0; axis < rank; axis++)
        b->count *= dims[axis] = b->rank ? b->dims[axis] : a->dims[axis];
    dims[rank] = n, dims[rank + 1] = b->problem.width;
    for (int i = 0; i < c->output_count; i++)
        WF_TRY(wf_resize(c, i, is_scalar ? rank : rank + 2, dims));
    if (b->rank && wf_bytes(a) == b->count * b->matrix_bytes &&
        wf_bytes(c->inputs[1]) == b->count * b->out_bytes)
        b->rank = 0; /* Nothing broadcasts. */

    const routines *table = a->dtype == WF_FLOAT32 ? WF_SIMD_PICK(wf_isa(c), float32_routines)
                                                   : WF_SIMD_PICK(wf_isa(c), float64_routines);
    b->routine = table->by_size[n <= UNROLLED ? n : 0][task];
    b->work_bytes = n * PANEL_BYTES + (task == TRIANGULAR_SOLVE ? 0 : (b->matrix_bytes + 63) & -64);
    b->cost = 10 + (double)n * n * (3 + 0.1 * b->problem.width + (task == SOLVE ? 0.03 * n : 0));
    wf_set_cost(c, b->cost * b->count);
    if (!b->count || !b->out_bytes) wf_choose(c, NULL);
    else if (b->count == 1 && b->work_bytes <= STACK_BYTES) wf_choose(c, run_one_small);
    return WF_OK;
}

#define KERNEL(name, task)                                                  \
    static int prepare_##name(wf_context *c) { return prepare(c, task); }   \
    const wf_kernel name = WF_KERNEL(prepare_##name, run_batch)

KERNEL(inverse, INVERSE);
KERNEL(solve, SOLVE);
KERNEL(triangular_solve, TRIANGULAR_SOLVE);
KERNEL(cholesky, CHOLESKY);
KERNEL(determinant, DETERMINANT);
KERNEL(log_determinant, LOG_DETERMINANT);
