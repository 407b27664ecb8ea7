// Before and after cuSOLVER's decompositions, which may never end on what is not finite.

#include "scalars.cuh"

// A copy with zeros for such elements, whose matrices are marked `broken`.
template <typename T>
WF_DEVICE void clean(T *out, int32_t *broken, int64_t size, const T *x, int64_t rows, int64_t columns,
                     bool is_hermitian) {
    WF_EACH(item, size) {
        int64_t matrix = item / (rows * columns), i = item / columns % rows, j = item % columns;
        T value = is_hermitian && j > i ? conjugate(x[(matrix * rows + j) * columns + i]) : x[item];
        if (!is_finite(value)) atomicMax(broken + matrix, 1), value = T{};
        out[item] = is_hermitian && i == j ? as<T>(real_of(value)) : value;
    }
}

// A part of the result in the output's dtype, with NaNs for the broken matrices.
template <typename T, typename From>
WF_DEVICE void finish(T *out, int64_t size, const From *part, const int32_t *broken, int64_t rows,
                      int64_t columns, bool adjoint) {
    WF_EACH(item, size) {
        int64_t matrix = item / (rows * columns), i = item / columns % rows, j = item % columns;
        From value = adjoint ? conjugate(part[(matrix * columns + j) * rows + i]) : part[item];
        out[item] = broken[matrix] ? as<T>(NAN) : as<T>(value);
    }
}

// Moves each eigenvalue, and its vector, to its place in a stable order by size.
template <typename T>
WF_DEVICE void sort_by_size(T *values_out, T *vectors_out, int64_t size, const T *values,
                            const T *vectors, int64_t n, bool has_vectors) {
    auto key = [](T z) { return magnitude(z) < INFINITY ? magnitude(z) : INFINITY; };
    WF_EACH(item, size) {
        int64_t j = item % n, first = item - j, place = 0;
        auto own = key(values[item]);
        for (int64_t other = 0; other < n; other++) {
            auto its = key(values[first + other]);
            place += its < own || (its == own && other < j);
        }
        values_out[first + place] = values[item];
        for (int64_t i = 0; i < n && has_vectors; i++)
            vectors_out[(first + i) * n + place] = vectors[(first + i) * n + j];
    }
}

// Divides each singular vector by its value, or zeroes it if that is too small.
template <typename T>
WF_DEVICE void divide_vectors(T *v, int64_t size, const T *s, const double *rcond, int64_t rows,
                              int64_t columns) {
    WF_EACH(item, size) {
        int64_t matrix = item / (rows * columns);
        Real<T> value = real_of(s[matrix * columns + item % columns]);
        bool counts = value > rcond[matrix] * real_of(s[matrix * columns]);
        v[item] = over_real(v[item], counts ? value : INFINITY);
    }
}
