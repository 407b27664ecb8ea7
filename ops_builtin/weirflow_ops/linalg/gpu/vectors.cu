// Cross products and tridiagonal systems.

#include "scalars.cuh"

template <typename T>
WF_DEVICE void cross(T *out, int64_t size, const T *a, const T *b) {
    WF_EACH(item, size) {
        int64_t axis = item % 3, i = item - axis + (axis + 1) % 3, j = item - axis + (axis + 2) % 3;
        if constexpr ((T)0.5 != 0) out[item] = a[i] * b[j] - a[j] * b[i];
        else out[item] = (T)((uint64_t)a[i] * (uint64_t)b[j] - (uint64_t)a[j] * (uint64_t)b[i]);
    }
}

// Three elements of an equation, from the column that is next to be eliminated, and its right side.
template <typename T>
struct Equation {
    T first, second, third, rhs;
};

// A thread has one column of one right-hand side. `pivots` is [n, 3, count].
template <typename T>
WF_DEVICE void solve_tridiagonal(T *out, T *pivots, int64_t count, const T *diagonals, const T *rhs,
                                 int64_t n, int64_t width, bool may_swap) {
    WF_EACH(item, count) {
        const T *above = diagonals + item / width * 3 * n, *on = above + n, *below = on + n;
        int64_t start = item / width * n * width + item % width;
        Equation<T> row{on[0], n > 1 ? above[0] : T{}, T{}, rhs[start]};
        bool is_singular = false;
        for (int64_t i = 0, next = 1; i < n; i++, next++) {
            Equation<T> pivot = row;
            if (next < n) {
                row = {below[next], on[next], next + 1 < n ? above[next] : T{}, rhs[start + next * width]};
                if (may_swap && magnitude(row.first) > magnitude(pivot.first)) {
                    Equation<T> held = pivot;
                    pivot = row, row = held;
                }
                T factor = divide(row.first, pivot.first);
                row = {row.second - factor * pivot.second, row.third - factor * pivot.third, T{},
                       row.rhs - factor * pivot.rhs};
            }
            T *kept = pivots + 3 * i * count + item;
            kept[0] = pivot.first, kept[count] = pivot.second, kept[2 * count] = pivot.third;
            out[start + i * width] = pivot.rhs;
            is_singular |= is_zero(pivot.first);
        }
        T nearer{}, farther{};
        for (int64_t i = n - 1; i >= 0; i--) {
            const T *kept = pivots + 3 * i * count + item;
            T known = kept[count] * nearer + kept[2 * count] * farther;
            farther = nearer, nearer = divide(out[start + i * width] - known, kept[0]);
            out[start + i * width] = is_singular ? as<T>(NAN) : nearer;
        }
    }
}
