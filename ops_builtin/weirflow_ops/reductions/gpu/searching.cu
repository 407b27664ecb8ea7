#include "keys.cuh"
#include "teams.cuh"

template <typename Y, typename T>
WF_DEVICE void bound(Y *y, const T *sorted, const T *values, int64_t size, int64_t length,
                     int64_t width, bool is_upper) {
    WF_EACH(i, size) {
        const T *row = sorted + i / width * length;
        const auto key = key_of(values[i]);
        y[i] = (Y)count_leading(length, [&](int64_t j) {
            return is_upper ? key_of(row[j]) <= key : key_of(row[j]) < key;
        });
    }
}

template <typename T>
WF_DEVICE void in_top_k(bool *y, const float *x, const T *targets, const T *k, Ints<7> teams) {
    const Lane lane(teams);
    const int64_t target = lane.has_line ? targets[lane.outer] : -1;
    const bool is_valid = 0 <= target && target < lane.length;
    const float score = is_valid ? x[lane.index(target)] : 0.0f;
    const double higher = lane.fold<Sum<double>>(lane.begin, lane.end, [&](int64_t i) {
        const float rival = x[lane.index(i)];
        return fabs(rival) < INFINITY ? (double)(rival > score) : (double)NAN;
    });
    if (lane.leads()) y[lane.outer] = is_valid && higher < (double)*k;
}

template <typename Y, typename T, typename K>
WF_DEVICE void mark_absent(Y *marks, const T *x, int64_t size, const K *keys, int64_t length) {
    WF_EACH(i, size) {
        const K key = key_of(x[i]);
        const int64_t at = rank_among(keys, length, key, false);
        marks[i] = x[i] != x[i] || at == length || keys[at] != key;
    }
}

// `ranks` is the running sum of the marks.
template <typename Y>
WF_DEVICE void list_marked(Y *positions, const Y *ranks, int64_t size) {
    WF_EACH(i, size) if (ranks[i] != (i ? ranks[i - 1] : 0)) positions[ranks[i] - 1] = (Y)i;
}
