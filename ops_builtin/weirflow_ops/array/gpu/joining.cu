#include "words.cuh"

// The whole and each of its `count` parts are `rows` rows, and a row of the whole has `pitch`
// bytes. `parts` has five numbers for each: the words in its row as a Divisor, its address, and
// where it starts in the whole. Neighbouring blocks take different parts, so that narrow ones meet
// in the cache.
template <int N>
WF_DEVICE void move_parts(bool joins, int64_t count, int64_t rows, int64_t pitch, int64_t width,
                          Ints<N> parts) {
    const int first = 5 * (blockIdx.x % (unsigned)count);
    const Divisor words = divisor_at(parts, first);
    const int64_t part = parts[first + 3], whole = parts[first + 4];
    const auto route = [&](int64_t i) {
        int64_t row = i;
        const int64_t column = words.peel(row);
        const int64_t in_part = part + i * width, in_whole = whole + row * pitch + column * width;
        return joins ? Move{in_whole, in_part} : Move{in_part, in_whole};
    };
    move_words(rows * words.value, width, route, {}, count);
}
