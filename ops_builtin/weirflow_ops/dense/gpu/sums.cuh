// Two ways to add up products, each in a fixed order. `sums.py` chooses their sizes.
//
// Both may split the sums' `depth` terms into parts of `span`, one for each blockIdx.y. Each part
// then has its own copy of the result, `size` elements after the last one's.

#include "../../array/gpu/divisors.cuh"
#include "numbers.cuh"

// ---- A thread, or a few, for each sum ----

struct Sharing {
    int64_t size, depth, span;
    int64_t slice_bits;  // 2 to this power threads share a sum.
    int64_t is_deep;     // They are neighbours, because a sum's terms are.
};

// `partial(item, first, end, step)` adds up some of an item's terms, and `place(item)` is where
// in `out` their sum belongs.
template <bool IS_SHARED, typename T, typename Partial, typename Place>
WF_DEVICE void share_sums(T *out, Sharing s, Partial partial, Place place) {
    int bits = IS_SHARED ? s.slice_bits : 0, slices = 1 << bits, items = blockDim.x >> bits;
    int thread = threadIdx.x;
    int slice = !IS_SHARED ? 0 : s.is_deep ? thread & (slices - 1) : thread / items;
    int64_t item = (int64_t)blockIdx.x * items + (s.is_deep ? thread >> bits : thread & (items - 1));
    int64_t first = blockIdx.y * s.span, end = min(first + s.span, s.depth);
    T sum = item < s.size ? partial(item, first + slice, end, slices) : T{};
    if constexpr (IS_SHARED) {
        __shared__ T sums[256];
        for (int half = slices / 2; half; half /= 2) {
            if (half <= slice && slice < 2 * half) sums[thread] = sum;
            __syncthreads();
            if (slice < half) sum = add(sum, sums[thread + half * (s.is_deep ? 1 : items)]);
        }
    }
    if (item < s.size && !slice) out[blockIdx.y * s.size + place(item)] = sum;
}

template <bool IS_SHARED, typename T>
WF_DEVICE void add_parts(T *out, Ints<5> sharing, const T *parts) {
    auto s = bit_cast<Sharing>(sharing);
    auto partial = [&](int64_t item, int64_t first, int64_t end, int step) {
        T sum{};
#pragma unroll 4
        for (int64_t k = first; k < end; k += step) sum = add(sum, parts[k * s.size + item]);
        return sum;
    };
    share_sums<IS_SHARED>(out, s, partial, [](int64_t item) { return item; });
}

// ---- A block of 16 x 16 threads for each tile of a matrix product ----

struct Tiling {
    int64_t size, depth, span, rows, columns;
    int64_t pitch, step;  // From one row of the result to the next, and from one matrix.
};

// A factor is a set of lines, the left one's rows or the right one's columns, of `depth` terms.
// `line(i)` and `term(k)` do the arithmetic that `at(line, term)` would otherwise repeat.
template <typename T>
struct Lines {
    const T *data;
    int64_t line_step, term_step;
    bool is_conjugate;
    WF_DEVICE bool is_deep() const { return term_step == 1; }
    WF_DEVICE const T *line(int64_t i) const { return data + i * line_step; }
    WF_DEVICE int64_t term(int64_t k) const { return k * term_step; }
    WF_DEVICE T at(const T *line, int64_t term) const {
        return is_conjugate ? conjugate(line[term]) : line[term];
    }
};

// One term of some lines that are 16 apart, which shared memory moves in one instruction.
template <typename T, int COUNT>
struct alignas(COUNT * sizeof(T) < 16 ? COUNT * sizeof(T) : 16) Strip {
    T items[COUNT];
};

// One thread's share of reading a factor, 16 terms at a time.
template <typename T, int COUNT, typename Factor>
struct Reader {
    Factor factor;
    int lane, term;
    decltype(factor.line(0)) lines[COUNT];

    // Lines past the last repeat it, and their results are dropped.
    WF_DEVICE Reader(Factor given, int64_t first, int64_t count) : factor(given) {
        int low = threadIdx.x % 16, high = threadIdx.x / 16;
        lane = factor.is_deep() ? high : low, term = factor.is_deep() ? low : high;
#pragma unroll
        for (int i = 0; i < COUNT; i++) lines[i] = factor.line(min(first + lane + 16 * i, count - 1));
    }

    WF_DEVICE Strip<T, COUNT> read(int64_t first, int64_t end) const {
        Strip<T, COUNT> strip{};
        if (first + term < end) {
            auto place = factor.term(first + term);
#pragma unroll
            for (int i = 0; i < COUNT; i++) strip.items[i] = factor.at(lines[i], place);
        }
        return strip;
    }
};

// A thread has DOWN x ACROSS sums. `left_of(matrix)` and `right_of(matrix)` give the factors.
template <int DOWN, int ACROSS, typename T, typename LeftOf, typename RightOf>
WF_DEVICE void multiply_tiles(T *out, Tiling t, LeftOf left_of, RightOf right_of) {
    uint32_t wide = (t.columns - 1) / (16 * ACROSS) + 1, high = (t.rows - 1) / (16 * DOWN) + 1;
    int64_t column = (int64_t)(blockIdx.x % wide) * 16 * ACROSS;
    int64_t row = (int64_t)(blockIdx.x / wide % high) * 16 * DOWN, matrix = blockIdx.x / wide / high;
    int64_t first = blockIdx.y * t.span, end = min(first + t.span, t.depth);
    Reader<T, DOWN, decltype(left_of(0))> left(left_of(matrix), row, t.rows);
    Reader<T, ACROSS, decltype(right_of(0))> right(right_of(matrix), column, t.columns);

    __shared__ Strip<T, DOWN> lefts[16][17];  // The 17th keeps terms in different banks.
    __shared__ Strip<T, ACROSS> rights[16][17];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    T sums[DOWN][ACROSS] = {};
    auto next_left = left.read(first, end);
    auto next_right = right.read(first, end);
    for (; first < end; first += 16) {
        lefts[left.term][left.lane] = next_left, rights[right.term][right.lane] = next_right;
        __syncthreads();
        next_left = left.read(first + 16, end), next_right = right.read(first + 16, end);
#pragma unroll
        for (int k = 0; k < 16; k++) {
            auto a = lefts[k][y];
            auto b = rights[k][x];
#pragma unroll
            for (int i = 0; i < DOWN; i++)
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    sums[i][j] = multiply_add(a.items[i], b.items[j], sums[i][j]);
        }
        __syncthreads();
    }

    out += blockIdx.y * t.size + matrix * t.step, row += y, column += x;
#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            if (row + 16 * i < t.rows && column + 16 * j < t.columns)
                out[(row + 16 * i) * t.pitch + column + 16 * j] = sums[i][j];
}
