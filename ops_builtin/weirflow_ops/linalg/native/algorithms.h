/* Elimination, substitution and Cholesky's method over row-major matrices of `real`.
 *
 * Included once for each type, with TYPED(name) giving that type's names. Nearly all the work is
 * `subtract_rows`. The rest is inlined into a routine for each small size, where it unrolls.
 */

typedef real TYPED(vector) __attribute__((vector_size(WF_VECTOR_BYTES), aligned(1), may_alias));
#define vector TYPED(vector)
#define LANES ((int64_t)(WF_VECTOR_BYTES / sizeof(real)))
#define PANEL ((int64_t)(PANEL_BYTES / sizeof(real)))
#define BLOCK 16 /* columns eliminated before the rest of the matrix is brought up to date */

#define SUBTRACT(type, lanes, held)                                                     \
    for (; j + (lanes) * (held) <= width; j += (lanes) * (held)) {                      \
        type sums[held];                                                                \
        for (int v = 0; v < (held); v++) sums[v] = ((type *)(out + j))[v];              \
        for (int64_t k = 0; k < count; k++)                                             \
            for (int v = 0; v < (held); v++)                                            \
                sums[v] -= factors[k * step] * ((const type *)(rows + k * stride + j))[v]; \
        for (int v = 0; v < (held); v++) ((type *)(out + j))[v] = sums[v];              \
    }

static __attribute__((noinline)) void TYPED(subtract_long_rows)(
    real *out, int64_t width, const real *factors, int64_t step, const real *rows, int64_t stride,
    int64_t count) {
    int64_t j = 0;
    if (width == 1 && step == 1 && stride == 1) {
        vector sums[2] = {{0}, {0}};
        real total = 0;
        for (; j + 2 * LANES <= count; j += 2 * LANES)
            for (int v = 0; v < 2; v++)
                sums[v] += ((const vector *)(factors + j))[v] * ((const vector *)(rows + j))[v];
        for (int lane = 0; lane < LANES; lane++) total += sums[0][lane] + sums[1][lane];
        for (; j < count; j++) total += factors[j] * rows[j];
        *out -= total;
        return;
    }
    SUBTRACT(vector, LANES, 8)
    SUBTRACT(vector, LANES, 4)
    SUBTRACT(vector, LANES, 2)
    SUBTRACT(vector, LANES, 1)
    SUBTRACT(real, 1, 4)
    SUBTRACT(real, 1, 2)
    SUBTRACT(real, 1, 1)
}

/* out[:width] -= the sum, over k < count, of factors[k * step] * rows[k * stride:][:width] */
INLINE void TYPED(subtract_rows)(real *out, int64_t width, const real *factors, int64_t step,
                                 const real *rows, int64_t stride, int64_t count) {
    if (width > UNROLLED || count > 4 * UNROLLED) {
        TYPED(subtract_long_rows)(out, width, factors, step, rows, stride, count);
        return;
    }
    for (int64_t j = 0; j < width; j++) {
        real sum = out[j];
        for (int64_t k = 0; k < count; k++) sum -= factors[k * step] * rows[k * stride + j];
        out[j] = sum;
    }
}

INLINE void TYPED(swap_rows)(real *restrict a, real *restrict b, int64_t width) {
    for (int64_t j = 0; j < width; j++) {
        real held = a[j];
        a[j] = b[j], b[j] = held;
    }
}

INLINE void TYPED(copy)(real *restrict to, const real *restrict from, int64_t n, int transpose) {
    if (!transpose) memcpy(to, from, (size_t)(n * n) * sizeof(real));
    else
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j < n; j++) to[i * n + j] = from[j * n + i];
}

/* Turns `a` into its LU factors, with partial pivoting, swapping the rows of `x` along with its
 * own. Returns the sign of that permutation, or 0 for a singular matrix. */
INLINE int TYPED(eliminate)(real *restrict a, int64_t n, real *restrict x, int64_t width) {
    int sign = 1;
    for (int64_t first = 0; first < n; first += BLOCK) {
        int64_t end = first + BLOCK < n ? first + BLOCK : n;
        for (int64_t k = first; k < end; k++) {
            int64_t best = k;
            real largest = (real)fabs(a[k * n + k]);
            for (int64_t i = k + 1; i < n; i++) {
                real size = (real)fabs(a[i * n + k]);
                if (size > largest || size != size) best = i, largest = size;
            }
            if (largest == 0) return 0;
            if (best != k) {
                TYPED(swap_rows)(a + k * n, a + best * n, n);
                if (x) TYPED(swap_rows)(x + k * width, x + best * width, width);
                sign = -sign;
            }
            for (int64_t i = k + 1; i < n; i++) {
                real factor = a[i * n + k] /= a[k * n + k];
#pragma GCC ivdep
                for (int64_t j = k + 1; j < end; j++) a[i * n + j] -= factor * a[k * n + j];
            }
        }
        for (int64_t i = first + 1; i < n && end < n; i++)
            TYPED(subtract_long_rows)(a + i * n + end, n - end, a + i * n + first, 1,
                                      a + first * n + end, n, (i < end ? i : end) - first);
    }
    return sign;
}

/* A triangle whose element (i, j) is at a[i * down + j * across]. `unit`: its diagonal is ones. */
typedef struct {
    const real *a;
    int64_t n, down, across;
    int lower, unit;
} TYPED(triangle);

INLINE void TYPED(substitute_panel)(TYPED(triangle) t, real *restrict x, int64_t width) {
    for (int64_t done = 0; done < t.n; done++) {
        int64_t i = t.lower ? done : t.n - 1 - done, first = t.lower ? 0 : i + 1;
        const real *row = t.a + i * t.down;
        TYPED(subtract_rows)(x + i * width, width, row + first * t.across, t.across,
                             x + first * width, width, done);
        real diagonal = row[i * t.across];
        for (int64_t j = 0; j < width && !t.unit; j++) x[i * width + j] /= diagonal;
    }
}

/* Wide right-hand sides go through `panel` a few columns at a time, so as to stay in the cache. */
static __attribute__((noinline)) void TYPED(substitute_large)(TYPED(triangle) t, real *x,
                                                              int64_t width, real *panel) {
    if (width == 1 && t.down == 1) { /* A transposed triangle is read along its memory. */
        for (int64_t done = 0; done < t.n; done++) {
            int64_t j = t.lower ? done : t.n - 1 - done, first = t.lower ? j + 1 : 0;
            const real *column = t.a + j * t.across;
            if (!t.unit) x[j] /= column[j];
            TYPED(subtract_long_rows)(x + first, t.n - 1 - done, x + j, 0, column + first, 0, 1);
        }
        return;
    }
    for (int64_t j = 0; j < width; j += PANEL) {
        int64_t columns = width - j < PANEL ? width - j : PANEL;
        size_t bytes = (size_t)columns * sizeof(real);
        real *part = columns < width ? panel : x;
        for (int64_t i = 0; i < t.n && part != x; i++)
            memcpy(part + i * columns, x + i * width + j, bytes);
        TYPED(substitute_panel)(t, part, columns);
        for (int64_t i = 0; i < t.n && part != x; i++)
            memcpy(x + i * width + j, part + i * columns, bytes);
    }
}

/* Replaces x, which is n x width, by the triangle's inverse times x. */
INLINE void TYPED(substitute)(TYPED(triangle) t, real *x, int64_t width, real *panel) {
    if (__builtin_constant_p(t.n) && width == 1) TYPED(substitute_panel)(t, x, 1);
    else if (__builtin_constant_p(width)) TYPED(substitute_panel)(t, x, width);
    else TYPED(substitute_large)(t, x, width, panel);
}

INLINE int TYPED(solve_in_place)(const real *matrix, int64_t n, int adjoint, real *x, int64_t width,
                                 real *work) {
    TYPED(copy)(work, matrix, n, adjoint);
    if (!TYPED(eliminate)(work, n, x, width)) return 1;
    TYPED(substitute)((TYPED(triangle)){work, n, n, 1, 1, 1}, x, width, work + n * n);
    TYPED(substitute)((TYPED(triangle)){work, n, n, 1, 0, 0}, x, width, work + n * n);
    return 0;
}

/* ---- The tasks. Each takes the arguments of a `routine`, and n. ---- */

#define TASK(name)                                                                             \
    INLINE int TYPED(name)(const problem *p, const real *matrix, const real *rhs,              \
                           real *restrict out, real *second, real *restrict work, int64_t n)

TASK(inverse) {
    for (int64_t i = 0; i < n * n; i++) out[i] = 0;
    for (int64_t i = 0; i < n; i++) out[i * n + i] = 1;
    return TYPED(solve_in_place)(matrix, n, p->adjoint, out, n, work);
}

TASK(solve) {
    if (__builtin_constant_p(n) && p->width == 1) {
        for (int64_t i = 0; i < n; i++) out[i] = rhs[i];
        return TYPED(solve_in_place)(matrix, n, p->adjoint, out, 1, work);
    }
    memcpy(out, rhs, (size_t)(n * p->width) * sizeof(real));
    return TYPED(solve_in_place)(matrix, n, p->adjoint, out, p->width, work);
}

TASK(triangular) {
    TYPED(triangle) t = {matrix, n, p->adjoint ? 1 : n, p->adjoint ? n : 1, p->lower != p->adjoint};
    memcpy(out, rhs, (size_t)(n * p->width) * sizeof(real));
    TYPED(substitute)(t, out, p->width, work);
    return 0;
}

/* Builds the factor's transpose, whose rows are contiguous, above the diagonal, and moves it. */
TASK(cholesky) {
    for (int64_t i = 0; i < n; i++) {
        real *row = out + i * n;
        for (int64_t j = i; j < n; j++) row[j] = matrix[j * n + i];
        TYPED(subtract_rows)(row + i, n - i, out + i, n, out + i, n, i);
        if (!(row[i] > 0)) {
            for (int64_t k = 0; k < n * n; k++) out[k] = k % n <= k / n ? NAN : 0;
            return 0;
        }
        real root = row[i] = (real)sqrt(row[i]);
        for (int64_t j = i + 1; j < n; j++) row[j] /= root;
    }
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i + 1; j < n; j++) out[j * n + i] = out[i * n + j], out[i * n + j] = 0;
    return 0;
}

/* The determinant as fraction * 2^exponent, so that no partial product overflows. */
INLINE double TYPED(pivot_product)(const real *matrix, int64_t n, real *work, int *exponent) {
    TYPED(copy)(work, matrix, n, 0);
    double fraction = TYPED(eliminate)(work, n, NULL, 0);
    *exponent = 0;
    for (int64_t i = 0; i < n && fraction != 0; i++) {
        double pivot = work[i * n + i], product = fraction * pivot;
        int is_extreme = fabs(product) < 1e-200 || fabs(product) > 1e200;
        if (is_extreme && isfinite(pivot) && isfinite(fraction)) {
            int a, b;
            product = frexp(fraction, &a) * frexp(pivot, &b);
            *exponent += a + b;
        }
        fraction = product;
    }
    return fraction;
}

TASK(determinant) {
    int exponent;
    double fraction = TYPED(pivot_product)(matrix, n, work, &exponent);
    *out = (real)(exponent ? ldexp(fraction, exponent) : fraction);
    return 0;
}

TASK(log_determinant) {
    int exponent;
    double fraction = TYPED(pivot_product)(matrix, n, work, &exponent);
    *out = fraction > 0 ? 1 : fraction < 0 ? -1 : (real)fraction;
    *second = (real)(log(fabs(fraction)) + exponent * M_LN2);
    return 0;
}

#define ROUTINE(name, size)                                                                    \
    static int TYPED(name##_##size)(const problem *p, const void *matrix, const void *rhs,     \
                                    void *out, void *second, void *work) {                     \
        return TYPED(name)(p, matrix, rhs, out, second, work, size ? size : p->n);             \
    }
#define ROUTINES(name) ROUTINE(name, 0) ROUTINE(name, 2) ROUTINE(name, 3) ROUTINE(name, 4)

ROUTINES(inverse)
ROUTINES(solve)
ROUTINES(triangular)
ROUTINES(cholesky)
ROUTINES(determinant)
ROUTINES(log_determinant)

#undef vector
