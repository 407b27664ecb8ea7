// Elimination, substitution and Cholesky's method.
//
// Factors are as cuSOLVER has them: column-major, and step k swapped rows k and swaps[k] - 1.

#include "teams.cuh"

template <typename T>
WF_DEVICE void to_columns(T *columns, int64_t size, const T *x, int64_t n, bool adjoint) {
    WF_EACH(item, size) {
        int64_t within = item % (n * n), i = within % n, j = within / n;
        columns[item] = adjoint ? conjugate(x[item]) : x[item - within + i * n + j];
    }
}

// ---- LU ----

template <int SIZE, typename T>
WF_DEVICE void eliminate(int64_t count, T *lu, int32_t *swaps, const T *x, int n, bool adjoint) {
    Team<SIZE, T> team;
    if (team.item() >= count) return;
    lu += team.item() * n * n, x += team.item() * n * n, swaps += team.item() * n;
    T *a = team.room(n * n, lu);
    TEAM_PAIRS(j, 0, n, i, 0, n) a[j * n + i] = adjoint ? conjugate(x[j * n + i]) : x[i * n + j];
    for (int k = 0; k < n; k++) {
        team.meet();
        int best = k;
        T *column = a + k * n;
        Real<T> largest = magnitude(column[k]);
        for (int i = k + 1; i < n; i++) {
            Real<T> size = magnitude(column[i]);
            if (size > largest || size != size) best = i, largest = size;
        }
        T pivot = column[best];
        if (!team.rank()) swaps[k] = best + 1;
        if (largest == 0) continue;
        if (best != k) {
            team.meet();
            TEAM_EACH(j, 0, n) {
                T held = a[j * n + k];
                a[j * n + k] = a[j * n + best], a[j * n + best] = held;
            }
        }
        team.meet();
        TEAM_EACH(i, k + 1, n) column[i] = divide(column[i], pivot);
        team.meet();
        TEAM_PAIRS(j, k + 1, n, i, k + 1, n) a[j * n + i] = a[j * n + i] - column[i] * a[j * n + k];
    }
    team.meet();
    if (a != lu) TEAM_EACH(i, 0, n * n) lu[i] = a[i];
}

// Where this row of the factors was in the matrix.
WF_DEVICE int source_row(const int32_t *swaps, int row) {
    for (int k = row; k >= 0; k--) row = row == k ? swaps[k] - 1 : row == swaps[k] - 1 ? k : row;
    return row;
}

template <typename T, typename Index>
WF_DEVICE void unpack(T *out, Index *order, int64_t size, const T *lu, const int32_t *swaps,
                      int64_t n, Fault singular) {
    WF_EACH(item, size) {
        int64_t matrix = item / (n * n), i = item / n % n, j = item % n;
        T value = out[item] = lu[(matrix * n + j) * n + i];
        if (i == j && is_zero(value)) singular.report();
        if (!i) order[matrix * n + j] = source_row(swaps + matrix * n, j);
    }
}

// Moves a power of two out of a number that is near either end of its range.
template <typename T>
WF_DEVICE T moderated(T x, int &exponent) {
    double size = fmax(fabs(real_of(x)), fabs(imag_of(x)));
    int power = 0;
    if (is_finite(x) && (size < 1e-100 || size > 1e100)) frexp(size, &power);
    exponent += power;
    return power ? times_power_of_two(x, -power) : x;
}

// `out` gets the determinants, or else their signs. The product is in `Wide`, and never overflows.
template <typename Wide, typename T>
WF_DEVICE void determinants(T *out, T *logarithms, bool wants_logarithms, int64_t count, const T *lu,
                            const int32_t *swaps, int64_t n) {
    WF_EACH(matrix, count) {
        Wide fraction = as<Wide>(1);
        int exponent = 0;
        for (int64_t k = 0; k < n && !is_zero(fraction); k++) {
            Wide pivot = moderated(as<Wide>(lu[(matrix * n + k) * n + k]), exponent);
            if (swaps[matrix * n + k] != k + 1) pivot = -pivot;
            fraction = is_zero(pivot) ? Wide{} : moderated(fraction * pivot, exponent);
        }
        double size = magnitude(fraction);
        if (wants_logarithms) {
            bool is_real_infinity = !IS_COMPLEX<T> && isinf(size);
            Wide sign = size == 0 ? fraction : over_real(fraction, size);
            out[matrix] = is_real_infinity ? as<T>(real_of(fraction) > 0 ? 1 : -1) : as<T>(sign);
            logarithms[matrix] = as<T>(log(size) + exponent * 0.693147180559945309417);
        } else {
            out[matrix] = as<T>(times_power_of_two(fraction, exponent));
        }
    }
}

// ---- Substitution. A team has a panel: 2^bits columns of one right-hand side. ----

template <typename T>
struct Triangle {
    const T *a;
    int down, across;
    bool is_lower, is_unit, is_conjugate;
    WF_DEVICE T at(int i, int j) const {
        return is_conjugate ? conjugate(a[i * down + j * across]) : a[i * down + j * across];
    }
};

template <int SIZE, typename T>
struct Panel {
    Team<SIZE, T> &team;
    int n, bits;
    int64_t width, matrix, column;
    int first, step;  // This thread's rows.
    T *x;             // Its column, whose elements are 2^bits apart.

    WF_DEVICE Panel(Team<SIZE, T> &team, int n, int64_t width, int bits)
        : team(team), n(n), bits(bits), width(width), first(team.rank() >> bits), step(SIZE >> bits) {
        int64_t panels = ((width - 1) >> bits) + 1, within = team.rank() % (1 << bits);
        matrix = team.item() / panels, column = (team.item() % panels << bits) + within;
        x = team.room(0, nullptr) + within;
    }

    template <typename Value>
    WF_DEVICE void load(Value value) const {
        for (int i = first; i < n; i += step) x[i << bits] = column < width ? value(i) : T{};
    }

    // A row is divided by the diagonal only at the end, so each step needs just one meeting.
    WF_DEVICE void divide_by(Triangle<T> t) const {
        for (int done = 0; done < n; done++) {
            int k = t.is_lower ? done : n - 1 - done, end = t.is_lower ? n : k;
            team.meet();
            T known = t.is_unit ? x[k << bits] : divide(x[k << bits], t.at(k, k));
            for (int i = (t.is_lower ? k + 1 : 0) + first; i < end; i += step)
                x[i << bits] = x[i << bits] - t.at(i, k) * known;
        }
        team.meet();
        for (int i = first; i < n && !t.is_unit; i += step) x[i << bits] = divide(x[i << bits], t.at(i, i));
    }

    WF_DEVICE void store(T *out) const {
        for (int i = first; i < n && column < width; i += step)
            out[(matrix * n + i) * width + column] = x[i << bits];
    }
};

template <int SIZE, typename T, int RANK>
WF_DEVICE void solve_triangle(int64_t count, T *out, int n, int64_t width, int bits, const T *a,
                              const T *rhs, Ints<RANK> batch, Ints<RANK> steps_a, Ints<RANK> steps_rhs,
                              bool lower, bool adjoint) {
    Team<SIZE, T> team;
    if (team.item() >= count) return;
    Panel<SIZE, T> panel(team, n, width, bits);
    int64_t rest = panel.matrix;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; axis--) {
        int64_t index = axis ? rest % batch[axis] : rest;
        a += index * steps_a[axis], rhs += index * steps_rhs[axis], rest /= batch[axis];
    }
    panel.load([&](int i) { return rhs[i * width + panel.column]; });
    panel.divide_by({a, adjoint ? 1 : n, adjoint ? n : 1, lower != adjoint, false, adjoint});
    panel.store(out);
}

// Right-hand sides with their rows in the order of the factors'. To invert, they are the identity.
template <typename T>
struct Ordered {
    const T *lu, *rhs;
    const int32_t *swaps;
    int64_t n, width;
    bool inverts;

    WF_DEVICE int source(int64_t matrix, int i, Fault singular) const {
        if (is_zero(lu[(matrix * n + i) * n + i])) singular.report();
        return source_row(swaps + matrix * n, i);
    }
    WF_DEVICE T at(int64_t matrix, int source, int64_t j) const {
        return inverts ? as<T>(source == j ? 1 : 0) : rhs[(matrix * n + source) * width + j];
    }
};

template <int SIZE, typename T>
WF_DEVICE void solve_factored(int64_t count, T *out, int n, int64_t width, int bits, const T *lu,
                              const int32_t *swaps, const T *rhs, bool inverts, Fault singular) {
    Team<SIZE, T> team;
    if (team.item() >= count) return;
    Panel<SIZE, T> panel(team, n, width, bits);
    Ordered<T> b{lu, rhs, swaps, n, width, inverts};
    int64_t matrix = panel.matrix;
    panel.load([&](int i) { return b.at(matrix, b.source(matrix, i, singular), panel.column); });
    panel.divide_by({lu + matrix * n * n, 1, n, true, true, false});
    panel.divide_by({lu + matrix * n * n, 1, n, false, false, false});
    panel.store(out);
}

// 32 threads move each row.
template <typename T>
WF_DEVICE void order_rows(T *out, int64_t rows, int64_t n, int64_t width, const T *lu,
                          const int32_t *swaps, const T *rhs, bool inverts, Fault singular) {
    Ordered<T> b{lu, rhs, swaps, n, width, inverts};
    WF_EACH(item, 32 * rows) {
        int64_t row = item / 32, matrix = row / n;
        int source = b.source(matrix, row % n, singular);
        for (int64_t j = item % 32; j < width; j += 32) out[row * width + j] = b.at(matrix, source, j);
    }
}

// ---- Cholesky ----

template <typename T>
WF_DEVICE T factor_element(const T *columns, int64_t n, int64_t i, int64_t j, bool has_failed) {
    return j > i ? T{} : has_failed ? as<T>(NAN) : columns[j * n + i];
}

template <int SIZE, typename T>
WF_DEVICE void cholesky(int64_t count, T *out, T *spare, const T *x, int n) {
    Team<SIZE, T> team;
    if (team.item() >= count) return;
    out += team.item() * n * n, x += team.item() * n * n;
    T *a = team.room(n * n, spare + team.item() * n * n);
    TEAM_PAIRS(j, 0, n, i, j, n) a[j * n + i] = x[i * n + j];
    int k = 0;
    for (; k < n; k++) {
        T *column = a + k * n;
        team.meet();
        if (!(real_of(column[k]) > 0)) break;
        Real<T> root = sqrt(real_of(column[k]));
        TEAM_EACH(i, k + 1, n) column[i] = over_real(column[i], root);
        team.meet();
        if (!team.rank()) column[k] = as<T>(root);
        TEAM_PAIRS(j, k + 1, n, i, j, n) a[j * n + i] = a[j * n + i] - column[i] * conjugate(column[j]);
    }
    team.meet();
    TEAM_PAIRS(i, 0, n, j, 0, n) out[i * n + j] = factor_element(a, n, i, j, k < n);
}

// A NaN need not make cuSOLVER fail, but it does reach the last element.
template <typename T>
WF_DEVICE void finish_cholesky(T *out, int64_t size, const T *columns, const int32_t *failures, int64_t n) {
    WF_EACH(item, size) {
        int64_t matrix = item / (n * n);
        const T *a = columns + matrix * n * n;
        bool has_failed = failures[matrix] || !(real_of(a[n * n - 1]) > 0);
        out[item] = factor_element(a, n, item / n % n, item % n, has_failed);
    }
}
