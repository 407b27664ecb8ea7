#include "seeds.cuh"

// A thread turns one block of words into the elements that the CPU makes of it, and stores them at
// once: y is a new array, and so aligned. `convert` takes the words and the first element's index.
template <int EACH, typename T, typename Convert>
WF_DEVICE void fill(T *y, int64_t count, seed_t seed, Convert convert) {
    struct alignas(EACH * sizeof(T)) Group { T items[EACH]; };
    WF_EACH(block, (count + EACH - 1) / EACH) {
        const int64_t first = block * EACH;
        uint32_t words[4];
        Group group;
        philox(seed, block, words);
        convert(words, first, group.items);
        if (first + EACH <= count) {
            ((Group *)y)[block] = group;
            continue;
        }
#pragma unroll
        for (int k = 0; k < EACH; k++)
            if (first + k < count) y[first + k] = group.items[k];
    }
}

template <typename T> constexpr int IN_A_BLOCK = 16 / sizeof(T);

// A float keeps the bits in `mask`, so that a narrower dtype holds it exactly.
template <typename T, typename Part>
WF_DEVICE void uniform(T *y, int64_t count, const Part *seed, uint32_t mask) {
    fill<IN_A_BLOCK<T>>(y, count, read_seed(seed), [&](const uint32_t *words, int64_t, T *out) {
#pragma unroll
        for (int k = 0; k < IN_A_BLOCK<T>; k++)
            if constexpr (sizeof(T) == 4) out[k] = unit_float(words[k] & mask);
            else out[k] = unit_double(join(words + 2 * k));
    });
}

WF_DEVICE void normals(const uint32_t *words, double *out) { normal_double_pair(words, out); }
WF_DEVICE void normals(const uint32_t *words, float *out) {
    normal_float_pair(words, out), normal_float_pair(words + 2, out + 2);
}

template <typename T, typename Part>
WF_DEVICE void normal(T *y, int64_t count, const Part *seed) {
    fill<IN_A_BLOCK<T>>(y, count, read_seed(seed),
                        [](const uint32_t *words, int64_t, T *out) { normals(words, out); });
}

template <typename T, typename Part>
WF_DEVICE void truncated_normal(T *y, int64_t count, const Part *given) {
    const seed_t seed = read_seed(given);
    fill<IN_A_BLOCK<T>>(y, count, seed, [&](const uint32_t *words, int64_t first, T *out) {
        normals(words, out);
#pragma unroll
        for (int k = 0; k < IN_A_BLOCK<T>; k++)
            for (uint64_t attempt = 1; fabs(out[k]) >= 2; attempt++) {
                uint32_t more[4];
                T fresh[IN_A_BLOCK<T>];
                philox(seed, spare_block(first + k, attempt), more);
                normals(more, fresh);
                out[k] = fresh[0];
            }
    });
}

template <typename T, typename Part>
WF_DEVICE void full_int(T *y, int64_t count, const Part *seed) {
    fill<IN_A_BLOCK<T>>(y, count, read_seed(seed),
                        [](const uint32_t *words, int64_t, T *out) { memcpy(out, words, 16); });
}

template <typename T, typename Part>
WF_DEVICE void uniform_int(T *y, int64_t count, const Part *seed, const T *minval, const T *maxval,
                           Fault no_range) {
    if (*minval >= *maxval) no_range.report(*minval, *maxval);
    const uint64_t low = *minval, range = (uint64_t)*maxval - low;
    fill<IN_A_BLOCK<T> / 2>(y, count, read_seed(seed), [&](const uint32_t *words, int64_t, T *out) {
        if constexpr (sizeof(T) == 8) out[0] = low + finely_below(words, range);
        else out[0] = low + below(join(words), range), out[1] = low + below(join(words + 2), range);
    });
}
