#include "keys.cuh"

template <typename T>
WF_DEVICE void start_from(T *y, int64_t size, T value) {
    WF_EACH(i, size) y[i] = value;
}

// Gives the segments that have no rows the value `blank`, and makes sums into means if asked.
template <typename T, typename Id>
WF_DEVICE void finish_sorted(T *y, int64_t size, int64_t width, const Id *ids, int64_t rows,
                             T blank, bool is_mean) {
    WF_EACH(i, size) {
        const Id id = (Id)(i / width);
        const int64_t count = rank_among(ids, rows, id, true) - rank_among(ids, rows, id, false);
        y[i] = count == 0 ? blank : is_mean ? divided(y[i], count) : y[i];
    }
}

template <typename Y, typename T>
WF_DEVICE void convert(Y *y, const T *x, int64_t size) {
    WF_EACH(i, size) y[i] = (Y)x[i];
}

template <typename Y, typename T>
WF_DEVICE void convert(Complex<Y> *y, const T *x, int64_t size) {
    WF_EACH(i, size) y[i] = {(Y)x[i], 0};
}
