// Bands of matrices, and their packed form, which bands.py describes.

#include "../../array/gpu/divisors.cuh"

struct Band {
    Divisor rows, columns, diagonals, longest;
    int64_t high, pads_above, pads_below;  // Whether short diagonals there start with padding.

    WF_DEVICE int64_t length(int64_t offset) const {
        return offset < 0 ? min(rows.value + offset, columns.value) : min(rows.value, columns.value - offset);
    }
    WF_DEVICE int64_t start(int64_t offset) const {
        return (offset < 0 ? pads_below : pads_above) ? longest.value - length(offset) : 0;
    }
};

// What is not in the band. `step` is 1 for whole matrices, 0 for one value, and negative for zeros.
template <typename T>
WF_DEVICE T filler(const T *others, int64_t step, int64_t item) {
    return step < 0 ? T{} : others[item * step];
}

template <typename T>
WF_DEVICE void unpack(T *out, int64_t size, const T *packed, Ints<15> fields,
                      const T *others, int64_t step) {
    auto b = bit_cast<Band>(fields);
    WF_EACH(item, size) {
        int64_t matrix = item, j = b.columns.peel(matrix), i = b.rows.peel(matrix), row = b.high - (j - i);
        if (row < 0 || row >= b.diagonals.value) out[item] = filler(others, step, item);
        else out[item] = packed[(matrix * b.diagonals.value + row) * b.longest.value + b.start(j - i) + min(i, j)];
    }
}

template <typename T>
WF_DEVICE void pack(T *out, int64_t size, const T *x, Ints<15> fields, const T *others, int64_t step) {
    auto b = bit_cast<Band>(fields);
    WF_EACH(item, size) {
        int64_t matrix = item, along = b.longest.peel(matrix), offset = b.high - b.diagonals.peel(matrix);
        along -= b.start(offset);
        int64_t i = offset < 0 ? along - offset : along;
        if (along < 0 || along >= b.length(offset)) out[item] = filler(others, step, item);
        else out[item] = x[(matrix * b.rows.value + i) * b.columns.value + i + offset];
    }
}

template <typename T>
WF_DEVICE void keep_band(T *out, int64_t size, const T *x, Divisor rows, Divisor columns, int64_t below,
                         int64_t above) {
    WF_EACH(item, size) {
        int64_t rest = item, j = columns.peel(rest), i = rows.peel(rest);
        out[item] = (below < 0 || i - j <= below) && (above < 0 || j - i <= above) ? x[item] : T{};
    }
}
