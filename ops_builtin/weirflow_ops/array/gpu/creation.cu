#include "words.cuh"
#include "arithmetic.cuh"

// A new array starts at a multiple of sixteen bytes.
WF_DEVICE void fill(int64_t to, int64_t bytes, int64_t value, int64_t itemsize) {
    const Wide pattern = repeated(value, itemsize);
    const int64_t words = bytes / 16;
    WF_EACH(i, words) ((Wide *)to)[i] = pattern;
    WF_EACH(i, bytes % 16) ((uint8_t *)to)[16 * words + i] = ((const uint8_t *)value)[i % itemsize];
}

template <typename T>
WF_DEVICE void count_up(T *y, int64_t count, T start, T delta) {
    WF_EACH(i, count) y[i] = Add{}(start, Mul{}((T)i, delta));
}

// The output is [outer, depth, inner], and the indices are [outer, inner].
template <typename Index>
WF_DEVICE void one_hot(int64_t to, int64_t count, int64_t width, const Index *indices,
                       Divisor depth, Divisor inner, int64_t on_value, int64_t off_value) {
    move_words(count, width, [&](int64_t i) {
        int64_t outer = i;
        const int64_t within = inner.peel(outer), level = depth.peel(outer);
        const bool is_hot = indices[outer * inner.value + within] == level;
        return Move{to + i * width, is_hot ? on_value : off_value};
    });
}
