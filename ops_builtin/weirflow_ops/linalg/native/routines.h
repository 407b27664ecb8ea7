/* The routines that work on one square matrix, for square.c to run over a batch. */
#ifndef ROUTINES_H
#define ROUTINES_H

#include "weirflow_simd.h"

enum task { INVERSE, SOLVE, TRIANGULAR_SOLVE, CHOLESKY, DETERMINANT, LOG_DETERMINANT, TASK_COUNT };

#define UNROLLED 4      /* Sizes up to this have routines of their own. */
#define PANEL_BYTES 256 /* Right-hand sides are solved this many bytes of each row at a time. */

typedef struct problem {
    int64_t n;     /* the matrix is n x n */
    int64_t width; /* the right-hand side, if any, is n x width */
    int lower, adjoint;
} problem;

/* Returns whether the matrix proved singular. `second` is LogMatrixDeterminant's other output.
 * `work` has room for n rows of PANEL_BYTES and, where the task factorises, for n x n more. */
typedef int (*routine)(const problem *, const void *matrix, const void *rhs, void *out,
                       void *second, void *work);

/* Indexed by n, or by 0 for any size. */
typedef struct routines { routine by_size[UNROLLED + 1][TASK_COUNT]; } routines;

#endif
