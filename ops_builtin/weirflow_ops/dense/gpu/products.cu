// Products of batches of matrices.

#include "sums.cuh"

template <int RANK>
struct Factor {
    int64_t line_step, term_step, is_conjugate, steps[RANK];
};

template <int RANK>
struct Product {
    Divisor rows, columns, batch[RANK];
    int64_t pitch, step;
    Factor<RANK> left, right;

    template <typename T>
    WF_DEVICE Lines<T> lines(const T *data, const Factor<RANK> &factor, int64_t matrix) const {
#pragma unroll
        for (int axis = RANK - 1; axis > 0; axis--) data += batch[axis].peel(matrix) * factor.steps[axis];
        data += matrix * factor.steps[0];
        return {data, factor.line_step, factor.term_step, factor.is_conjugate != 0};
    }
};

template <int FIELDS>
using ProductOf = Product<(FIELDS - 14) / 5>;

template <bool IS_SHARED, typename T, int FIELDS>
WF_DEVICE void by_sums(T *out, Ints<5> sharing, const T *a, const T *b, Ints<FIELDS> fields) {
    auto p = bit_cast<ProductOf<FIELDS>>(fields);
    auto partial = [&](int64_t item, int64_t first, int64_t end, int step) {
        int64_t j = p.columns.peel(item), i = p.rows.peel(item);
        Lines<T> left = p.lines(a, p.left, item), right = p.lines(b, p.right, item);
        const T *row = left.line(i), *column = right.line(j);
        T sum{};
#pragma unroll 4
        for (int64_t k = first; k < end; k += step)
            sum = multiply_add(left.at(row, left.term(k)), right.at(column, right.term(k)), sum);
        return sum;
    };
    auto place = [&](int64_t item) {
        int64_t j = p.columns.peel(item), i = p.rows.peel(item);
        return item * p.step + i * p.pitch + j;
    };
    share_sums<IS_SHARED>(out, bit_cast<Sharing>(sharing), partial, place);
}

template <int DOWN, int ACROSS, typename T, int FIELDS>
WF_DEVICE void by_tiles(T *out, Ints<7> tiling, const T *a, const T *b, Ints<FIELDS> fields) {
    auto p = bit_cast<ProductOf<FIELDS>>(fields);
    auto left_of = [&](int64_t matrix) { return p.lines(a, p.left, matrix); };
    auto right_of = [&](int64_t matrix) { return p.lines(b, p.right, matrix); };
    multiply_tiles<DOWN, ACROSS>(out, bit_cast<Tiling>(tiling), left_of, right_of);
}
