#include "seeds.cuh"

// Whole numbers, of which the likeliest class has `scale`. Their running totals are exact in any
// order of adding, so a class of no weight is never chosen.
template <typename T>
WF_DEVICE void weigh(int64_t *weights, const T *logits, const T *tops, int64_t count,
                     int64_t classes, double scale, Fault bad_row) {
    WF_EACH(i, count) {
        const T top = tops[i / classes];
        if (!isfinite(top)) bad_row.report();
        weights[i] = isfinite(top) ? (int64_t)rint(exp(logits[i] - top) * (T)scale) : 0;
    }
}

// The first class whose total is above a random share of the row's.
template <typename Index, typename Part>
WF_DEVICE void choose(Index *chosen, int64_t count, int64_t samples, const int64_t *totals,
                      int64_t classes, const Part *seed) {
    WF_EACH(i, count) {
        const int64_t *row = totals + i / samples * classes;
        const int64_t target = below(long_word(read_seed(seed), i), row[classes - 1]);
        int64_t first = 0;
        for (int64_t left = classes; left > 1; left -= left / 2)
            first += row[first + left / 2 - 1] <= target ? left / 2 : 0;
        chosen[i] = first;
    }
}

// The CPU's shuffle, with no step waiting for another. Step i moves what is at its place, which is
// i or earlier, to i, and puts i there. So a place holds the last step that chose it, or if none
// did, what its own step moved to it.
WF_DEVICE int64_t place_of(seed_t seed, int64_t step) { return below(long_word(seed, step), step + 1); }

// Lists the steps that chose each place, in any order. A link is a step plus one, or 0 at the end.
template <typename Part>
WF_DEVICE void link_steps(uint64_t *heads, uint64_t *links, int64_t length, const Part *seed) {
    WF_EACH(step, length)
        links[step] = atomicExch(heads + place_of(read_seed(seed), step), (uint64_t)step + 1);
}

// The lists, and the chains of moves, are about as long as the logarithm of the length.
template <typename Part>
WF_DEVICE void trace_steps(int64_t *order, const uint64_t *heads, const uint64_t *links,
                           int64_t length, const Part *seed) {
    WF_EACH(i, length) {
        int64_t last = 0;
        for (int64_t place = i, steps = length;; steps = place, place = place_of(read_seed(seed), place)) {
            for (int64_t link = heads[place]; link; link = links[link - 1])
                if (link <= steps && link > last) last = link;
            if (last) break;
        }
        order[i] = last - 1;
    }
}
