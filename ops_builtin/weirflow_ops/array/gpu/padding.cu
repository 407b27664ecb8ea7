#include "words.cuh"

// What lies beyond the ends of an axis, in the order of `_EDGES`.
enum Edge { CONSTANT, REFLECT, SYMMETRIC, WRAP };

// `axes` has six numbers for each axis, the last first: the output's size as a Divisor, the margin
// before the input, the input's size, and its stride in bytes. `value` is 0 for zeros.
template <int N>
WF_DEVICE void shift(int64_t to, int64_t from, int64_t value, int64_t itemsize, int64_t edge,
                     int64_t count, int64_t width, Ints<N> axes) {
    const auto route = [&](int64_t i) {
        int64_t rest = i, source = from;
        bool is_outside = false;
#pragma unroll
        for (int k = 0; k < N; k += 6) {
            const int64_t size = axes[k + 4];
            int64_t at = (k + 6 < N ? divisor_at(axes, k).peel(rest) : rest) - axes[k + 3];
            if (at < 0 || at >= size) {
                const int repeats = edge == SYMMETRIC;
                is_outside = true;
                if (edge == WRAP) at += size;
                else at = at < 0 ? -at - repeats : 2 * (size - 1) - at + repeats;
            }
            source += at * axes[k + 5];
        }
        return Move{to + i * width, is_outside && edge == CONSTANT ? 0 : source};
    };
    move_words(count, width, route, value ? repeated(value, itemsize) : Wide{});
}
