#include "teams.cuh"

// Combines each part of each line. A `divisor` makes sums of floats into means.
template <template <typename> class How, typename T>
WF_DEVICE void reduce(T *y, const T *x, Ints<7> teams, int64_t divisor) {
    const Lane lane(teams);
    T total = lane.fold<How<T>>(lane.begin, lane.end, [&](int64_t i) { return x[lane.index(i)]; });
    if (lane.length == 0) total = How<T>::of_nothing();
    if constexpr (!is_integer<T>)
        if (divisor != 1) total = divided(total, divisor);
    if (lane.leads()) y[lane.slot] = total;
}

template <typename T>
struct Candidate {
    T value;
    int64_t position;
};

// The first extreme. A NaN has no position, so that it loses even to the worst number.
template <typename Extreme, typename T>
struct First {
    static constexpr int64_t NOWHERE = 0x7fffffffffffffff;
    static WF_DEVICE Candidate<T> neutral() { return {Extreme::neutral(), NOWHERE}; }
    static WF_DEVICE Candidate<T> combine(Candidate<T> a, Candidate<T> b) {
        const bool wins =
            a.value == b.value ? b.position < a.position : Extreme::beats(b.value, a.value);
        return {wins ? b.value : a.value, wins ? b.position : a.position};
    }
};

// The position of each part's extreme in a line of x, which has `length` elements. The teams go
// over those or, where they are given shorter lines, over the `candidates` that parts have found.
template <template <typename> class Extreme, typename Y, typename T>
WF_DEVICE void locate(Y *y, const T *x, int64_t length, const Y *candidates, Ints<7> teams) {
    using How = First<Extreme<T>, T>;
    const Lane lane(teams);
    const Candidate<T> best = lane.fold<How>(lane.begin, lane.end, [&](int64_t i) {
        const int64_t position = lane.length < length ? (int64_t)candidates[lane.index(i)] : i;
        const T value = x[lane.index(position, length)];
        return value == value ? Candidate<T>{value, position} : How::neutral();
    });
    if (lane.leads()) y[lane.slot] = best.position == How::NOWHERE ? 0 : best.position;
}

// An integer's mean is exact: the low and the high 32 bits are summed apart, where neither wraps.
template <typename T>
WF_DEVICE void split_words(uint64_t *words, const T *x, int64_t size) {
    WF_EACH(i, size) {
        const uint64_t above_lowest = (uint64_t)x[i] - (uint64_t)lowest<T>();
        words[i] = above_lowest & 0xffffffffu, words[size + i] = above_lowest >> 32;
    }
}

template <typename T>
WF_DEVICE void mean_of_words(T *y, const uint64_t *sums, int64_t size, uint64_t count) {
    WF_EACH(i, size) {
        const uint64_t high = sums[size + i] + (sums[i] >> 32);
        const uint64_t rest = (high % count) << 32 | (sums[i] & 0xffffffffu);
        const T below = T((high / count << 32) + rest / count + (uint64_t)lowest<T>());
        y[i] = below < 0 && rest % count ? below + 1 : below;
    }
}
