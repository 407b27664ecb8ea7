#include "words.cuh"
#include "arithmetic.cuh"
#include "coordinates.cuh"

// Entry i is the i-th update in the order of the table's rows. One that goes nowhere has the row
// after the last.
struct Groups {
    const int64_t *sorted_rows, *updates;
    int64_t count, rows;
    WF_DEVICE Groups(Ints<4> given)
        : sorted_rows((const int64_t *)given[0]), updates((const int64_t *)given[1]),
          count(given[2]), rows(given[3]) {}

    WF_DEVICE int64_t row(int64_t i) const { return sorted_rows[i]; }
    WF_DEVICE int64_t update(int64_t i) const { return updates[i]; }

    // The first entry from `start` on whose row is at least this. Near ones are found soonest.
    WF_DEVICE int64_t seek(int64_t start, int64_t least) const {
        const auto skips = [&](int64_t n) {
            return n <= count - start && row(start + n - 1) < least;
        };
        int64_t step = 1;
        for (; skips(step); step *= 2) start += step;
        while (step /= 2)
            if (skips(step)) start += step;
        return start;
    }
};

template <typename Index, int DEPTH, typename... Faults>
WF_DEVICE void find_rows(uint64_t *found, int64_t count, int64_t rows, const Index *indices,
                         Ints<DEPTH> dims, bool drops_negative, Faults... faults) {
    WF_EACH(i, count) {
        const bool is_dropped = drops_negative && indices[i * DEPTH] < 0;
        const int64_t row = is_dropped ? -1 : slice_at(indices + i * DEPTH, dims, faults...);
        found[i] = row < 0 ? rows : row;
    }
}

// ---- Using the groups. The table and the updates have rows of `columns` elements. ----

// Folds each chunk of entries that lies wholly within one group.
template <typename Fold, typename T>
WF_DEVICE void fold_chunks(T *folded, int64_t count, Divisor columns, const T *updates,
                           Groups groups, int64_t chunk_bits) {
    WF_EACH(i, count) {
        int64_t chunk = i;
        const T *column = updates + columns.peel(chunk);
        const int64_t first = chunk << chunk_bits, end = (chunk + 1) << chunk_bits;
        if (groups.row(first) != groups.row(end - 1)) continue;
        T value = column[groups.update(first) * columns.value];
#pragma unroll 8
        for (int64_t k = first + 1; k < end; k++)
            value = Fold{}(value, column[groups.update(k) * columns.value]);
        folded[i] = value;
    }
}

// The threads of a group's first entry apply all its updates, in order.
template <typename Combine, typename T, typename... Faults>
WF_DEVICE void combine(T *table, Divisor columns, const T *updates, Groups groups, const T *folded,
                       int64_t chunk_bits, Faults... faults) {
    const Combine apply{faults...};
    WF_EACH(i, groups.count * columns.value) {
        int64_t first = i;
        const int64_t column = columns.peel(first), row = groups.row(first);
        if (row == groups.rows || (first && groups.row(first - 1) == row)) continue;
        T value = table[row * columns.value + column];
        const auto apply_each = [&](int64_t start, int64_t stop) {
#pragma unroll 4
            for (int64_t k = start; k < stop; k++)
                value = apply(value, updates[groups.update(k) * columns.value + column]);
        };
        const int64_t end = groups.seek(first + 1, row + 1);
        const int64_t first_chunk = (first + (1ll << chunk_bits) - 1) >> chunk_bits;
        if (const int64_t end_chunk = end >> chunk_bits; first_chunk < end_chunk) {
            apply_each(first, first_chunk << chunk_bits);
#pragma unroll 4
            for (int64_t chunk = first_chunk; chunk < end_chunk; chunk++)
                value = apply(value, folded[chunk * columns.value + column]);
            first = end_chunk << chunk_bits;
        }
        apply_each(first, end);
        table[row * columns.value + column] = value;
    }
}

// Copies the last update of each group to its row.
WF_DEVICE void replace(int64_t to, int64_t from, int64_t width, Divisor words, Groups groups) {
    move_words(groups.count * words.value, width, [&](int64_t k) {
        const int64_t word = words.peel(k), row = groups.row(k);
        if (row == groups.rows || (k + 1 < groups.count && groups.row(k + 1) == row))
            return Move{0, 0};
        return Move{to + (row * words.value + word) * width,
                    from + (groups.update(k) * words.value + word) * width};
    });
}

// Copies all the updates, group after group.
WF_DEVICE void arrange(int64_t to, int64_t from, int64_t width, Divisor words, Groups groups) {
    move_words(groups.count * words.value, width, [&](int64_t i) {
        int64_t k = i;
        const int64_t word = words.peel(k);
        return Move{to + i * width, from + (groups.update(k) * words.value + word) * width};
    });
}

WF_DEVICE void find_starts(int64_t *starts, Groups groups) {
    WF_EACH(row, groups.rows + 1) starts[row] = groups.seek(0, row);
}
