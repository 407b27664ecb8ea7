#include "words.cuh"
#include "arithmetic.cuh"

// `axes` has five numbers for each axis, the last axis first: its size as a Divisor, and its
// strides in bytes through the target and the source.
template <int N>
WF_DEVICE Move locate(int64_t index, Move at, const Ints<N> &axes) {
#pragma unroll
    for (int k = 0; k < N; k += 5) {
        const int64_t coordinate = k + 5 < N ? divisor_at(axes, k).peel(index) : index;
        at.to += coordinate * axes[k + 3], at.from += coordinate * axes[k + 4];
    }
    return at;
}

template <int N>
WF_DEVICE void copy(int64_t to, int64_t from, int64_t count, int64_t width, Ints<N> axes) {
    move_words(count, width, [&](int64_t i) { return locate(i, {to, from}, axes); });
}

template <typename T, int N>
WF_DEVICE void add(T *target, int64_t start, const T *source, int64_t count, Ints<N> axes) {
    WF_EACH(i, count) {
        const Move at = locate(i, {(int64_t)(target + start), (int64_t)source}, axes);
        *(T *)at.to = Add{}(*(T *)at.to, *(const T *)at.from);
    }
}

constexpr int TILE = 32, BLOCK = 256;

// Words are adjacent along a row of the target and down a column of the source, so a block reads
// a tile by columns and writes it by rows. `plane` has the numbers of rows and columns, the
// target's stride between rows and the source's between columns. `axes` are the other axes.
template <typename Word, int N>
WF_DEVICE void copy_tiles(int64_t to, int64_t from, int64_t tiles, Ints<4> plane, Divisor down,
                          Divisor across, Ints<N> axes) {
    __shared__ Word tile[TILE][TILE + 1];  // The odd length spreads a column over all the banks.
    const int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE;
    for (int64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        int64_t rest = number;
        const int64_t left = across.peel(rest) * TILE, top = down.peel(rest) * TILE;
        const int64_t rows = plane[0] - top, columns = plane[1] - left;
        const Move at = locate(rest, {to + top * plane[2], from + left * plane[3]}, axes);
#pragma unroll
        for (int k = 0; k < TILE; k += BLOCK / TILE)
            if (lane < rows && warp + k < columns)
                tile[lane][warp + k] =
                    ((const Word *)(at.from + (warp + k) * plane[3]))[top + lane];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k += BLOCK / TILE)
            if (warp + k < rows && lane < columns)
                ((Word *)(at.to + (warp + k) * plane[2]))[left + lane] = tile[warp + k][lane];
        __syncthreads();
    }
}
