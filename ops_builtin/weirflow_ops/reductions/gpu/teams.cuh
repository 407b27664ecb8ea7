// Threads that work together along the middle axis of [outer, length, inner]: see teams.py.

#include "combiners.cuh"

constexpr int BLOCK = 256, WARP = 32;
constexpr int ABREAST = 4;  // The loads that a thread has in flight.

// The `value` of another thread of the warp, all of which must call this.
template <typename V>
WF_DEVICE V of_thread(V value, int other) {
    uint32_t words[(sizeof(V) + 3) / 4] = {};
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (int k = 0; k < (int)(sizeof(V) + 3) / 4; k++)
        words[k] = __shfl_sync(0xffffffffu, words[k], other & (WARP - 1));
    memcpy(&value, words, sizeof(V));
    return value;
}

// A thread's place in its team. The threads that have the same part of the same line are its lanes.
// Those past the last line have nothing between `begin` and `end`, but take part in the exchanges.
struct Lane {
    int number, lanes, columns;
    bool has_line;
    int64_t outer, part;
    int64_t begin, end;       // The part's positions in the line.
    int64_t column, step;     // The line's index on the inner axis, and that axis's size.
    int64_t slot;             // The part's index in [outer, parts, inner].
    int64_t length, part_length, parts;

    WF_DEVICE Lane(Ints<7> teams) {
        length = teams[1], step = teams[2], part_length = teams[3], parts = teams[4];
        const int column_bits = teams[5], lane_bits = teams[6];
        columns = 1 << column_bits, lanes = 1 << lane_bits;
        const int64_t tiles = (step + columns - 1) >> column_bits;
        const int64_t thread = (int64_t)blockIdx.x * BLOCK + threadIdx.x;
        const int64_t team = thread >> (column_bits + lane_bits);
        const int64_t row = tiles > 1 ? team / tiles : team;
        number = (threadIdx.x >> column_bits) & (lanes - 1);
        column = (team - row * tiles) * columns + (threadIdx.x & (columns - 1));
        outer = parts > 1 ? row / parts : row, part = row - outer * parts;
        has_line = outer < teams[0] && column < step;
        begin = part * part_length, slot = row * step + column;
        end = !has_line ? begin : begin + part_length < length ? begin + part_length : length;
    }

    // The index of a position of the line in an array whose lines have `size` elements.
    WF_DEVICE int64_t index(int64_t position, int64_t size) const {
        return (outer * size + position) * step + column;
    }
    WF_DEVICE int64_t index(int64_t position) const { return index(position, length); }
    WF_DEVICE bool leads() const { return has_line && number == 0; }

    // `load(position)` for [from, to), combined in an order that only the shapes decide. Every
    // thread of the block must call it, and every lane gets the result.
    template <typename How, typename Load>
    WF_DEVICE auto fold(int64_t from, int64_t to, Load load) const {
        using V = decltype(How::neutral());
        V totals[ABREAST];
#pragma unroll
        for (int k = 0; k < ABREAST; k++) totals[k] = How::neutral();
        for (int64_t i = from + number; i < to; i += ABREAST * lanes) {
            V values[ABREAST];
#pragma unroll
            for (int k = 0; k < ABREAST; k++)
                values[k] = i + k * lanes < to ? load(i + k * lanes) : How::neutral();
#pragma unroll
            for (int k = 0; k < ABREAST; k++) totals[k] = How::combine(totals[k], values[k]);
        }
        V total = totals[0];
#pragma unroll
        for (int k = 1; k < ABREAST; k++) total = How::combine(total, totals[k]);
        const int size = columns * lanes;
        for (int apart = columns; apart < size && apart < WARP; apart *= 2)
            total = How::combine(total, of_thread(total, threadIdx.x ^ apart));
        V before;
        return size > WARP ? across_warps<How>(total, before) : total;
    }

    // Given each warp's total, gives the team's, and in `before` that of the earlier warps.
    template <typename How, typename V>
    WF_DEVICE V across_warps(V total, V &before) const {
        __shared__ V totals[BLOCK];
        __syncthreads();  // The last call's totals may still be being read.
        totals[threadIdx.x] = total;
        __syncthreads();
        const int size = columns * lanes, first = threadIdx.x & ~(size - 1);
        total = before = How::neutral();
        for (int warp = first; warp < first + size; warp += WARP) {
            if (warp == (int)(threadIdx.x & ~(WARP - 1))) before = total;
            total = How::combine(total, totals[warp + (threadIdx.x & (columns - 1))]);
        }
        return total;
    }
};
