// Totals of the rows that share an id, with no atomics. In the order of their ids, the rows are
// level 0 of a pyramid, and an entry of each higher level is the total of FAN below it. A segment
// then takes a few entries from each level, however many rows it has.

#include "keys.cuh"

constexpr int FAN_BITS = 5, FAN = 1 << FAN_BITS;

// An order is the rows' positions, or else the number 0 if they are in order already.
template <typename P>
WF_DEVICE int64_t row_at(const P *order, int64_t i) { return order[i]; }
WF_DEVICE int64_t row_at(int64_t, int64_t i) { return i; }

template <typename T, typename Order>
struct Pyramid {
    const T *data;
    Order order;
    T *totals;  // The levels from 1 up, one after another.
    int64_t rows, width;

    WF_DEVICE T *start_of(int level) const {
        int64_t entries = 0;
        for (int below = 1; below < level; below++) entries += rows >> (FAN_BITS * below);
        return totals + entries * width;
    }

    // `total`, combined with a column of the entries [begin, end) of a level.
    template <typename How>
    WF_DEVICE T fold(T total, int level, int64_t begin, int64_t end, int64_t column) const {
        const T *entries = level ? start_of(level) : data;
#pragma unroll 4
        for (int64_t i = begin; i < end; i++)
            total = How::combine(total, entries[(level ? i : row_at(order, i)) * width + column]);
        return total;
    }
};

// An entry that lies across segments is never read, so it is left unset.
template <template <typename> class How, typename T, typename Order, typename Id>
WF_DEVICE void add_level(T *totals, const T *data, Order order, const Id *ids, int64_t rows,
                         int64_t width, int64_t level) {
    const Pyramid<T, Order> pyramid{data, order, totals, rows, width};
    const int bits = FAN_BITS * level;
    T *entries = pyramid.start_of(level);
    WF_EACH(i, (rows >> bits) * width) {
        const int64_t entry = i / width, column = i - entry * width, first = entry * FAN;
        if (ids[row_at(order, entry << bits)] != ids[row_at(order, ((entry + 1) << bits) - 1)]) continue;
        entries[i] = pyramid.template fold<How<T>>(How<T>::neutral(), level - 1, first, first + FAN, column);
    }
}

// Where each segment's rows start, and lastly where they all end.
template <typename Order, typename Id>
WF_DEVICE void find_starts(int64_t *starts, Order order, const Id *ids, int64_t rows, int64_t count,
                           Fault fault) {
    WF_EACH(segment, count + 1) {
        const int64_t start = count_leading(rows, [&](int64_t i) { return ids[row_at(order, i)] < segment; });
        if (segment == count && start < rows) fault.report(ids[row_at(order, start)], count);
        starts[segment] = start;
    }
}

// `blank` is the result for no rows. With `from_blank`, it is combined with the others too.
template <template <typename> class Combiner, typename T, typename Order>
WF_DEVICE void total_segments(T *y, T *totals, const T *data, Order order, const int64_t *starts,
                              int64_t rows, int64_t width, int64_t size, T blank, bool from_blank,
                              bool is_mean) {
    using How = Combiner<T>;
    const Pyramid<T, Order> pyramid{data, order, totals, rows, width};
    WF_EACH(i, size) {
        const int64_t segment = i / width, column = i - segment * width;
        int64_t begin = starts[segment], end = starts[segment + 1];
        const int64_t count = end - begin;
        T total = from_blank || count == 0 ? blank : How::neutral();
        for (int level = 0; begin < end; level++) {
            const int64_t above = (begin + FAN - 1) >> FAN_BITS, above_end = end >> FAN_BITS;
            const bool goes_up = above < above_end;
            total = pyramid.template fold<How>(total, level, begin, goes_up ? above * FAN : end, column);
            if (goes_up) total = pyramid.template fold<How>(total, level, above_end * FAN, end, column);
            begin = above, end = above_end;
        }
        y[i] = is_mean && count ? divided(total, count) : total;
    }
}
