#include "words.cuh"

// Writes the coordinates of a flat index, `stride` apart. `dims` is a Divisor for each axis.
template <typename Index, int N>
WF_DEVICE void write_coordinates(Index *to, int64_t stride, int64_t index, const Ints<N> &dims) {
#pragma unroll
    for (int axis = N / 3 - 1; axis >= 0; axis--)
        to[axis * stride] = divisor_at(dims, 3 * axis).peel(index);
}

// ---- Where. Each warp takes a span of the elements, which is a multiple of 32. ----

constexpr unsigned WARP = 0xffffffff;

template <typename T> WF_DEVICE bool is_set(T x) { return x != 0; }
template <typename T> WF_DEVICE bool is_set(Complex<T> z) { return z.real != 0 || z.imag != 0; }
WF_DEVICE bool is_set(Half x) { return x.bits & 0x7fff; }
WF_DEVICE bool is_set(BFloat16 x) { return x.bits & 0x7fff; }

WF_DEVICE int64_t sum_over_warp(int64_t value) {
    for (int apart = 16; apart; apart /= 2) value += __shfl_xor_sync(WARP, value, apart);
    return value;
}

template <typename T>
WF_DEVICE void count_set(int64_t *counts, const T *x, int64_t size, int64_t span) {
    const int64_t warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    const int64_t end = min((warp + 1) * span, size);
    int64_t found = 0;
#pragma unroll 4
    for (int64_t i = warp * span + lane; i < end; i += 32) found += is_set(x[i]);
    found = sum_over_warp(found);
    if (lane == 0) counts[warp] = found;
}

template <typename T, int N>
WF_DEVICE void list_set(int64_t *y, const int64_t *counts, const T *x, int64_t size, int64_t span,
                        Ints<N> dims) {
    const int64_t warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    int64_t next = 0;
    for (int64_t earlier = lane; earlier < warp; earlier += 32) next += counts[earlier];
    next = sum_over_warp(next);
    const int64_t end = next + counts[warp];
    for (int64_t i = warp * span + lane; next < end; i += 32) {
        const unsigned set = __ballot_sync(WARP, i < size && is_set(x[i]));
        const int64_t row = next + __popc(set & ((1u << lane) - 1));
        if (set >> lane & 1) write_coordinates(y + row * (N / 3), 1, i, dims);
        next += __popc(set);
    }
}

// ---- The others ----

template <typename Index, int N>
WF_DEVICE void unravel(Index *y, const Index *indices, int64_t count, int64_t size, Ints<N> dims,
                       Fault fault) {
    WF_EACH(i, count) {
        int64_t index = indices[i];
        if (index < 0 || index >= size) fault.report(index, size), index = 0;
        write_coordinates(y + i, count, index, dims);
    }
}

template <typename Index>
WF_DEVICE void invert(Index *y, int32_t *taken, const Index *x, int64_t count, Fault fault) {
    WF_EACH(i, count) {
        const int64_t place = x[i];
        if (place < 0 || place >= count || atomicCAS(taken + place, 0, 1)) fault.report(place);
        else y[place] = i;
    }
}

// `ends` has, for each index, where its repeats end.
template <typename Index>
WF_DEVICE void repeat(Index *y, int64_t count, const int64_t *ends, int64_t size) {
    WF_EACH(i, count) {
        int64_t low = 0, high = size - 1;
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            if (ends[middle] <= i) low = middle + 1;
            else high = middle;
        }
        y[i] = low;
    }
}
