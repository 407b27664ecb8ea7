// A stable merge sort in which each element finds its own place, by counting those before it.

#include "keys.cuh"

// A row of `length` elements as sorted runs. Each stands for `span` elements, or fewer at the row's
// end, and holds the first `kept` of them.
struct Runs {
    int64_t length, span, kept, count;

    WF_DEVICE Runs(Ints<4> runs) : length(runs[0]), span(runs[1]), kept(runs[2]), count(runs[3]) {}
    WF_DEVICE int64_t start(int64_t row, int64_t run) const { return (row * count + run) * kept; }
    WF_DEVICE int64_t size(int64_t run) const { return min(kept, length - run * span); }
};

template <typename K, typename P, typename T>
WF_DEVICE void first_runs(K *keys, P *positions, const T *x, int64_t size, Ints<4> layout,
                          bool descending) {
    const Runs runs(layout);
    const K flip = descending ? ~K(0) : 0;
    WF_EACH(i, size) {
        const int64_t row = i / runs.length, position = i - row * runs.length;
        const int64_t run = position / runs.span;
        const int mine = position - run * runs.span;
        const int count = min(runs.span, runs.length - run * runs.span);
        const T *rivals = x + i - mine;
        const K key = key_of(x[i]) ^ flip;
        int rank = 0;
#pragma unroll 4
        for (int j = 0; j < count; j++) {
            const K rival = key_of(rivals[j]) ^ flip;
            rank += j < mine ? rival <= key : rival < key;
        }
        const int64_t at = runs.start(row, run) + rank;
        if (rank < runs.kept) keys[at] = key, positions[at] = (P)position;
    }
}

template <typename K, typename P>
WF_DEVICE void merge(K *merged_keys, P *merged_positions, const K *keys, const P *positions,
                     int64_t size, Ints<4> before, Ints<4> after, int64_t ways) {
    const Runs runs(before), merged(after);
    WF_EACH(i, size) {
        const int64_t number = i / runs.kept, row = number / runs.count;
        const int64_t run = number - row * runs.count, group = run / ways;
        int64_t rank = i - number * runs.kept;
        if (rank >= runs.size(run)) continue;
        const K key = keys[i];
        const int64_t end = min(group * ways + ways, runs.count);
        for (int64_t other = group * ways; other < end && rank < merged.kept; other++) {
            const K *rivals = keys + runs.start(row, other);
            if (other != run) rank += rank_among(rivals, runs.size(other), key, other < run);
        }
        const int64_t at = merged.start(row, group) + rank;
        if (rank < merged.kept) merged_keys[at] = key, merged_positions[at] = positions[i];
    }
}

template <typename T, typename P>
WF_DEVICE void at_positions(T *y, const T *x, const P *positions, int64_t size, int64_t k,
                            int64_t length) {
    WF_EACH(i, size) y[i] = x[i / k * length + positions[i]];
}
