#include "keys.cuh"

// The bin of element i among those of all rows, or -1 if it has none.
template <typename V>
WF_DEVICE int64_t bin_of(const V *values, int64_t i, int64_t length, int64_t bins, Fault fault) {
    const int64_t value = values[i];
    if (value < 0) fault.report(value);
    return 0 <= value && value < bins ? i / length * bins + value : -1;
}

template <typename V>
WF_DEVICE void number_bins(int64_t *numbers, const V *values, int64_t size, int64_t length,
                           int64_t bins, Fault fault) {
    WF_EACH(i, size) numbers[i] = bin_of(values, i, length, bins, fault);
}

// The blocks take turns among copies of the counts, so that they seldom contend for one.
template <typename V>
WF_DEVICE void tally(uint64_t *counts, Ints<2> shape, bool is_binary, const V *values, int64_t size,
                     int64_t length, int64_t bins, Fault fault) {
    uint64_t *copy = counts + blockIdx.x % shape[0] * shape[1];
    WF_EACH(i, size) {
        const int64_t bin = bin_of(values, i, length, bins, fault);
        if (bin >= 0) is_binary ? atomicMax(copy + bin, 1ull) : atomicAdd(copy + bin, 1ull);
    }
}

// For each element: the position of the first equal to it, whether it is that one, and how many
// there are. `keys` and `order` are from sorting x. A NaN equals nothing.
template <typename Y, typename T, typename K, typename P>
WF_DEVICE void find_equals(Y *firsts, Y *marks, Y *counts, const T *x, const K *keys,
                           const P *order, int64_t size) {
    WF_EACH(i, size) {
        const int64_t position = order[i];
        const bool is_nan = x[position] != x[position];
        const int64_t begin = is_nan ? i : rank_among(keys, i, keys[i], false);
        firsts[position] = (Y)order[begin], marks[position] = begin == i;
        if (begin == i)
            counts[position] = is_nan ? 1 : (Y)rank_among(keys + i, size - i, keys[i], true);
    }
}

template <typename Y>
WF_DEVICE void number_equals(Y *places, const Y *firsts, const Y *ranks, int64_t size) {
    WF_EACH(i, size) places[i] = ranks[firsts[i]] - 1;
}
